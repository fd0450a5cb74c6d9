"""The whole demo site. The checkout's `data/` is this module's output."""

import shutil
import tempfile
from pathlib import Path

from hss_assets.demo import buildings, city, history, meters, typology
from hss_assets.settings import SETTINGS_FILE

_SETTINGS = """\
# Every setting is optional. A variable overrides each: HSS_SETTLE_SECONDS, HSS_BIM_INBOX and so on.

[city]
# Measure and publish every building. Without this, hss waits until a region is asked for.
compute_all = true

[measurements]
# The meter that has the outside temperature, by which years are compared.
weather_meter = "outside"

[measurements.carbon.carriers]
# Grams of CO2e for each kWh.
gas = 202
"""


def write_demo(data: Path) -> None:
    for part in (buildings, city, meters, history, typology):
        part.write(data)
    (data / SETTINGS_FILE).write_text(_SETTINGS, encoding="utf-8")


def add_demo(data: Path) -> None:
    """Add the demo's files to a data folder, leaving alone any that is already there."""
    with tempfile.TemporaryDirectory() as folder:
        write_demo(Path(folder))
        for file in sorted(Path(folder).rglob("*")):
            target = data / file.relative_to(folder)
            if file.is_file() and not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target)
