"""`hss worker`."""

import argparse

from hss_assets.cli.arguments import Commands, add_command, require_data_folder
from hss_assets.errors import SettingsError
from hss_assets.settings import Settings
from hss_assets.storage.cluster.broker import check_broker
from hss_assets.storage.cluster.database import check_database
from hss_assets.storage.cluster.settings import BROKER_VARIABLE, DATABASE_VARIABLE, ClusterSettings


def register(commands: Commands) -> None:
    parser = add_command(commands, "worker", "carry out the runs of an `hss up`, until stopped", _work)
    parser.add_argument(
        "--runs", type=count, metavar="N", help="how many at once (default: half of `workers`, at least 2)"
    )


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _work(options: argparse.Namespace, settings: Settings) -> int:
    require_data_folder(settings)
    if not settings.section(ClusterSettings).broker_url:
        raise SettingsError(
            f"A worker needs {DATABASE_VARIABLE} and {BROKER_VARIABLE}, as `hss up` has them."
        )
    check_broker(settings)
    check_database(settings)

    from hss_assets.runtime.worker import work

    return work(settings, options.runs or max(2, settings.workers // 2))
