"""What a file leaves open, and what its user has said."""

from dataclasses import dataclass, field

from hss_assets.errors import InputError


@dataclass(frozen=True)
class Question:
    key: str
    """The option that answers it, such as `date_order` for `--date-order`."""
    text: str
    example: str
    column: str | None = None
    """The column that it is about, if it is about one."""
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
    remarks: list[str] = field(default_factory=list)
    """What was assumed or left out without a question."""

    def get(self, key: str, column: str | None = None) -> str | None:
        own = (
            a
            for (k, c), a in self.given.items()
            if k == key and c and c.casefold() == (column or "").casefold()
        )
        return next(own, None) or self.given.get((key, None))

    def confirms(self, question: Question) -> bool | None:
        """None while it is open."""
        answer = (self.ask(question) or "").casefold()
        if answer not in ("", "yes", "y", "no", "n"):
            raise InputError(f"{question.option} takes yes or no, not {answer}.")
        return answer.startswith("y") if answer else None

    def ask(self, question: Question) -> str | None:
        if not (answer := self.get(question.key, question.column)) and question not in self.open:
            self.open.append(question)
        return answer
