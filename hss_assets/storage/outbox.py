"""The folder in which the flows hand archives on for publishing."""

from typing import ClassVar

from pydantic import ConfigDict

from hss_assets.settings import Section, Settings

DEFAULT_OUTBOX = "outbox"


class _Processing(Section):
    model_config = ConfigDict(extra="ignore")
    table: ClassVar[str] = "bim"

    outbox: str = DEFAULT_OUTBOX


def processing_outbox(settings: Settings) -> str:
    """`bim.outbox`, for the flows that follow it. No other mistake in that table stops them."""
    return settings.section(_Processing).outbox
