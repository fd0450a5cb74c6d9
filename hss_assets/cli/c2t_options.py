"""City2TABULA's flags and variables."""

import argparse
import json
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dotenv import dotenv_values

from hss_assets.city.readers.import_options import MODES
from hss_assets.city.settings import country_name
from hss_assets.errors import SettingsError

_SWITCHES = {
    "create-db": "import for the first time; the same as -import-data",
    "import-data": "import what changed",
    "prune": "remove the buildings of files that are gone",
    "sync-attribution": "read the datasets' credits again, and nothing else",
    "reset-db": "drop the country's database and import it anew",
    "extract-features": "measure the imported buildings, and match their TABULA types",
    "link-pylovo": "link the measured buildings to PyLovo's",
    "relink": "with -link-pylovo, link all of them again",
    "reset-city2tabula": "drop the features and links, and keep the imported buildings",
    "version": "print the version",
}
_VALUES = {
    "bbox": ("XMIN,YMIN,XMAX,YMAX[,SRID]", "import only this box; without SRID, in the country's system"),
    "bbox-mode": ("MODE", f"one of {', '.join(MODES)} (default: {MODES[0]})"),
    "check-data": ("DIR", "list what would stop a dataset folder from being imported"),
    "data": ("DIR", "the data folder (default: HSS_DATA, else ./data)"),
}
_LEVELS = ("DEBUG", "INFO", "WARN", "WARNING", "ERROR")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="c2t",
        description="Import CityGML and CityJSON into the database of the country named by COUNTRY.",
        epilog="Variables: COUNTRY, CITYDB_SRID, IMPORT_LIMIT, BUILDING_LIMIT, STOREY_HEIGHT, PYLOVO_*, "
        "DB_*, THREAD_COUNT, LOG_LEVEL, LOG_FORMAT. "
        "A .env file in the working directory wins over the shell.",
        allow_abbrev=False,
    )
    for name, text in _SWITCHES.items():
        parser.add_argument(f"-{name}", f"--{name}", action="store_true", help=text)
    for name, (metavar, text) in _VALUES.items():
        parser.add_argument(f"-{name}", f"--{name}", metavar=metavar, help=text)
    return parser


def parse_flags(arguments: Sequence[str]) -> argparse.Namespace:
    parser = build_parser()
    flags = parser.parse_args(_spelled_out(arguments))
    flags.imports = flags.create_db or flags.import_data or flags.reset_db
    flags.reads_files = flags.imports or flags.prune or flags.sync_attribution
    derives = flags.extract_features or flags.link_pylovo or flags.reset_city2tabula
    if flags.relink and not flags.link_pylovo:
        parser.error("-relink goes with -link-pylovo")
    if not (flags.reads_files or derives or flags.version or flags.check_data):
        parser.error("say what to do, as in -import-data; -h lists the flags")
    if flags.bbox and not flags.imports:
        parser.error("-bbox goes with -import-data")
    return flags


def _spelled_out(arguments: Sequence[str]) -> list[str]:
    """Go's flags as argparse needs them: there a value may start with a minus, and a switch may be =true."""
    spelled, rest = [], iter(arguments)
    for argument in rest:
        name, equals, value = argument.lstrip("-").partition("=")
        name = {"v": "version", "h": "help"}.get(name, name)
        if not argument.startswith("-"):
            spelled.append(argument)
        elif name in _VALUES and not equals:
            following = next(rest, None)
            spelled.append(f"--{name}" if following is None else f"--{name}={following}")
        elif name in _SWITCHES and value.lower() in ("1", "t", "true", "0", "f", "false"):
            spelled += [f"--{name}"] * (value.lower() in ("1", "t", "true"))
        else:
            spelled.append(f"--{name}{equals}{value}")
    return spelled


@dataclass(frozen=True)
class Variables:
    environment: dict[str, str]
    country: str
    srid: int | None
    import_limit: int
    building_limit: int


def read_variables() -> Variables:
    try:
        from_file = dotenv_values(Path(".env"), encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise SettingsError(".env is not UTF-8 text. Save it as UTF-8.") from None
    environment = {name: value for name, value in {**os.environ, **from_file}.items() if value}
    if not environment.get("COUNTRY", "").strip():
        raise SettingsError("COUNTRY is not set. Set it in the shell or in .env, as in COUNTRY=germany.")
    if threads := _count(environment, "THREAD_COUNT"):
        environment["HSS_WORKERS"] = str(min(threads, os.cpu_count() or 1))
    return Variables(
        environment,
        country_name(environment["COUNTRY"]),
        _count(environment, "CITYDB_SRID") or None,
        _count(environment, "IMPORT_LIMIT"),
        _count(environment, "BUILDING_LIMIT"),
    )


def _count(environment: dict[str, str], name: str) -> int:
    text = environment.get(name, "0").strip()
    try:
        return max(0, int(text.upper().removeprefix("EPSG:")))
    except ValueError:
        raise SettingsError(f'{name} must be a whole number, not "{text}".') from None


def configure_logs(environment: dict[str, str]) -> None:
    level = environment.get("LOG_LEVEL", "INFO").strip().upper()
    if level not in _LEVELS:
        raise SettingsError(f'LOG_LEVEL must be DEBUG, INFO, WARN or ERROR, not "{level}".')
    logger = logging.getLogger("hss_assets")
    logger.setLevel(level)
    if environment.get("LOG_FORMAT", "").strip().lower() == "json":
        for handler in logger.handlers:
            handler.setFormatter(_JsonLines())


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = self.formatTime(record, "%Y-%m-%dT%H:%M:%S%z")
        return json.dumps({"time": time, "level": record.levelname, "msg": record.getMessage()})
