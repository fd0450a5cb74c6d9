"""What a file leaves open, and what its user has said."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Question:
    key: str
    """The option that answers it, such as `date_order` for `--date-order`."""
    text: str
    example: str
    column: str | None = None
    """For a unit or a carrier: the column that it is about."""
    is_needed: bool = True
    """Without its answer there are no settings to write."""

    @property
    def option(self) -> str:
        return f"--{self.key.replace('_', '-')}"


@dataclass
class Answers:
    given: dict[tuple[str, str | None], str] = field(default_factory=dict)
    """By key and column."""
    open: list[Question] = field(default_factory=list)

    def get(self, key: str, column: str | None = None) -> str | None:
        own = (
            a
            for (k, c), a in self.given.items()
            if k == key and c and c.casefold() == (column or "").casefold()
        )
        return next(own, None) or self.given.get((key, None))

    def ask(self, question: Question) -> str | None:
        if not (answer := self.get(question.key, question.column)) and question not in self.open:
            self.open.append(question)
        return answer
