"""The model's names and limits, shared by the readers, the tables and the views."""

from typing import Literal

Kind = Literal["measurements", "meters"]

# Stored columns carry a prefix, so that a user's column can have any name and never changes type.
MEASURE = "measure:"
SUPPLEMENTAL = "supplemental:"
METER_SUPPLEMENTAL = "meter:"
REGISTER = "register_"
"""A measure named so is the reading of a counter at the row's start."""

CURRENCY = SUPPLEMENTAL + "currency"

UNMAPPED = "unmapped"
"""The cells of a line that no setting names. They tell two lines for one period from one that is repeated."""

SERIES = ("provider_id", "meter_id", "event_id", "location", "carrier", "direction")

DEFAULT_CARRIER = "electricity"
DEFAULT_DIRECTION = "import"
DIRECTIONS = {
    **dict.fromkeys(("import", "imported", "imports", "in", "offtake", "consumption", "consumed"), "import"),
    **dict.fromkeys(("export", "exported", "exports", "out", "injection", "feed-in", "returned"), "export"),
    **dict.fromkeys(("generation", "generated", "production", "produced"), "generation"),
}

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
SHORTEST_DAY_MS = 23 * HOUR_MS
"""Only rows of a day or more have a line for each tariff."""
SHORTEST_BILL_MS = 2 * DAY_MS
"""A row this long is a bill, which may be credited later. A negative figure in a shorter one is a flow."""
# Clocks that were never set say 1970, and spreadsheets turn an empty date into 1899 or 1900.
EARLIEST_MS = 365 * DAY_MS
LATEST_MS = 4_102_444_800_000
LONGEST_DAYS = 400
MOST_DAYS_AHEAD = 180
"""How long after its delivery a row may start."""
