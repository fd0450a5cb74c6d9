"""Numbers and dates that can be read two ways. A file is read one way throughout, never row by row."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import polars as pl

_CLEAR_MAJORITY = 20
_BEYOND_TYPOS = 20
_VOTES, _PLAINLY = ("first", "second", "custom", "doubt"), ("plainly first", "plainly second")


@dataclass(frozen=True)
class TwoWays:
    """A column under both conventions; null where one does not fit. Usually the two are the same."""

    text: pl.Series
    first: pl.Series
    second: pl.Series | None = None
    leans_first: pl.Series | None = None
    """Where custom decides for the first, unless the file shows otherwise."""


@dataclass
class _Evidence:
    counts: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    examples: dict[str, str] = field(default_factory=dict)
    plainly: list[int] = field(default_factory=lambda: [0, 0])
    """For each option, the values that fit both and look like it."""


@dataclass
class Ambiguity:
    """Which of two conventions each delivery follows."""

    setting: str
    options: tuple[str, str]
    given: str | None
    may_mix: bool
    """Whether a value that fits only the other convention is still beyond doubt."""
    mend: str | None = None
    """What to do about a doubt, in a table that has no settings."""
    _evidence: dict[int, _Evidence] = field(default_factory=lambda: defaultdict(_Evidence))

    def hear(self, rows: pl.DataFrame, columns: Iterable[TwoWays]) -> None:
        first, second = pl.col("first"), pl.col("second")
        vote = (
            pl.when(second.is_null())
            .then(pl.lit("first"))
            .when(first.is_null())
            .then(pl.lit("second"))
            .when("leans_first")
            .then(pl.lit("custom"))
            .otherwise(pl.lit("doubt"))
        )
        # A number's plain reading is the fraction.
        looks = (first.abs() < second.abs(), first.abs() > second.abs())
        looks = looks if self.may_mix else (vote == "custom", pl.lit(False))
        for column in columns:
            if column.second is None:
                continue
            votes = (
                rows.select("delivery", "line")
                .with_columns(**vars(column))
                .filter(first.ne_missing(second))
                .group_by("delivery", vote=vote)
                .agg(pl.len(), pl.col("line", "text").first(), a=looks[0].sum(), b=looks[1].sum())
            )
            for delivery, kind, count, line, text, *plainly in votes.iter_rows():
                for option, plain in enumerate(plainly):
                    self._evidence[delivery].plainly[option] += plain
                self._evidence[delivery].counts[kind] += count
                self._evidence[delivery].examples.setdefault(kind, f"{text} on line {line}")

    def tally(self, delivery: int) -> dict[str, int]:
        evidence = self._evidence[delivery]
        counts = {**evidence.counts, **dict(zip(_PLAINLY, evidence.plainly, strict=True))}
        return {f"{self.setting}:{kind}": count for kind, count in counts.items() if count}

    def resume(self, delivery: int, tally: Mapping[str, int]) -> None:
        """Take up the `tally` of the lines that will not be heard again."""
        counts = {kind: tally.get(f"{self.setting}:{kind}", 0) for kind in (*_VOTES, *_PLAINLY)}
        plainly = [counts.pop(kind) for kind in _PLAINLY]
        examples = {kind: "an earlier line" for kind, count in counts.items() if count}
        self._evidence[delivery] = _Evidence(defaultdict(int, counts), examples, plainly)

    def takes_second(self, delivery: int) -> bool:
        return not self.given and self._shown(delivery) == 1

    def is_open(self, delivery: int) -> bool:
        """Whether more of the file could change how the rows heard so far are read."""
        counts = self._evidence[delivery].counts
        return bool(
            not self.given and (counts["doubt"] or counts["custom"]) and self._shown(delivery) is None
        )

    def objection(self, delivery: int) -> str | None:
        """Why the delivery cannot be read without a guess."""
        counts, examples = self._evidence[delivery].counts, self._evidence[delivery].examples
        choices = " or ".join(f'`{self.setting} = "{option}"`' for option in self.options)
        mend = self.mend or f"set {choices}"
        shown = self._shown(delivery)
        if self.given:
            if shown is None or self.options[shown] == self.given or self.given not in self.options:
                return None
            example = examples["second" if shown else "first"]
            return f'{example} contradicts the collector\'s `{self.setting} = "{self.given}"`.'
        if shown is not None:
            kind = "second" if shown else "first"
            # A few values that may be typos must not turn more from their plain reading, as 1.234 into 1234.
            turned = self._evidence[delivery].plainly[1 - shown]
            if counts[kind] >= min(turned + bool(self.may_mix and shown and counts["custom"]), _BEYOND_TYPOS):
                return None
            doubtful = examples.get("custom") or examples["doubt"]
            return f"{doubtful} reads two ways, and {examples[kind]} may be a slip. Mend it, or {mend}."
        if counts["first"] and (counts["doubt"] or counts["custom"] or not self.may_mix):
            return f"it mixes {examples['first']} with {examples['second']}. Mend one, or {mend}."
        if counts["doubt"]:
            doubt = f"{examples['doubt']} reads two ways, and no other row settles it."
            return f"{doubt} {mend[0].upper()}{mend[1:]}."
        return None

    def answer(self, rows: pl.DataFrame, column: TwoWays) -> pl.Series:
        if column.second is None:
            return column.first
        if self.given:
            by_second = pl.lit(self.given == self.options[1])
        else:
            by_second = pl.col("delivery").is_in([d for d in list(self._evidence) if self._shown(d) == 1])
        chosen = pl.when(by_second).then(column.second).otherwise(column.first)
        if self.may_mix:
            chosen = pl.coalesce(chosen, column.first, column.second)
        return rows.select(chosen).to_series()

    def _shown(self, delivery: int) -> int | None:
        """The option that the file's unambiguous values show. A stray typo does not unsettle it."""
        counts = self._evidence[delivery].counts
        if counts["first"] and counts["first"] >= _CLEAR_MAJORITY * counts["second"]:
            return 0
        if counts["second"] and counts["second"] >= _CLEAR_MAJORITY * counts["first"]:
            return 1
        return None


def spread(text: pl.Series, distinct: pl.DataFrame) -> pl.DataFrame:
    """What was worked out once for each distinct `text`, back on every row."""
    return text.to_frame("text").join(distinct, on="text", how="left", maintain_order="left")
