"""`shares.csv`: the meters that serve several buildings."""

from collections import defaultdict

import polars as pl

from hss_assets.measurements.estate.table import HandTable
from hss_assets.measurements.settings import site_table
from hss_assets.settings import Settings

_COLUMNS = {
    "provider": ("provider(?:id)?",),
    "meter": ("meter(?:id)?",),
    "building": ("building(?:id)?",),
    "share": ("(?:share|fraction|percent|percentage|split)(?:percent|pct)?",),
}
_SCHEMA = dict.fromkeys(_COLUMNS, pl.String) | {"share": pl.Float64}
_ROUNDING = 0.011
"""Three thirds may be written as 0.33."""


def read_shares(settings: Settings) -> pl.DataFrame:
    """A meter's shares add up to 1, or are all null."""
    if not (file := site_table(settings, "shares")):
        return pl.DataFrame(schema=_SCHEMA)
    table = HandTable(file, _COLUMNS, ["meter", "building"])
    (shares,) = table.numbers({"share": table.spelt("share", "%")})
    providers, meters, buildings, texts = (table.texts(field).to_list() for field in _COLUMNS)
    rows_of: dict[tuple[str | None, str], dict[str, int]] = defaultdict(dict)
    for row, (provider, meter, building) in enumerate(zip(providers, meters, buildings, strict=True)):
        if not (meter and building):
            raise table.refusal(
                row, "building" if meter else "meter", "Each line names a meter and a building."
            )
        if (shares[row] or 0) < 0:
            raise table.refusal(row, "share", "A share cannot be negative.")
        earlier = rows_of[provider, meter].setdefault(building.removeprefix("building:"), row)
        if shares[earlier] != shares[row]:
            raise table.refusal(row, "building", f"An earlier line gives its share of {meter}. Keep one.")
    found = []
    for (provider, meter), rows in rows_of.items():
        stated = {row: share for row in rows.values() if (share := shares[row]) is not None}
        total = sum(stated.values())
        wholes = (100,) if any("%" in texts[row] for row in stated) else (1, 100)
        if stated and (
            len(stated) < len(rows) or all(abs(total / whole - 1) > _ROUNDING for whole in wholes)
        ):
            mend = f"The shares of {meter} add up to {total:g}. Give each building one, to make 1 or 100 %."
            raise table.refusal(max(rows.values()), "share", mend)
        found += [
            (provider, meter, building, stated[row] / total if stated else None)
            for building, row in rows.items()
        ]
    return pl.DataFrame(found, _SCHEMA, orient="row")
