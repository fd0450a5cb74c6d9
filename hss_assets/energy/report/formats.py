"""The report in either of its forms."""

from hss_assets.energy.report.annual import Annual
from hss_assets.energy.report.page import render_page
from hss_assets.energy.report.workbook import render_workbook
from hss_assets.errors import InputError
from hss_assets.wording import first_few


def render(annual: Annual, form: str) -> bytes:
    """`form` is `html` or `xlsx`."""
    if annual.total is None:
        years = f"They are there for {first_few(list(map(str, annual.years)), 20)}. " if annual.years else ""
        lacks = "".join(f" {note}" for note in annual.notes["missing"])
        raise InputError(
            f"There are no figures for {annual.year}. "
            f"{years}`hss sync` works them out from the meters' readings.{lacks}"
        )
    return render_workbook(annual) if form == "xlsx" else render_page(annual).encode()
