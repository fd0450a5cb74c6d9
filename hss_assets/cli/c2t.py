"""The `c2t` command: City2TABULA's command line over the city flow."""

import argparse
import logging
import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from hss_assets.city.countries import Country, load_country, read_pins
from hss_assets.city.database.stages import DatabaseStage, DatasetStage
from hss_assets.city.datasets import folders
from hss_assets.city.readers.import_options import MODES, Box, ImportRequest
from hss_assets.cli.arguments import require_data_folder
from hss_assets.cli.c2t_features import derive, summary
from hss_assets.cli.c2t_options import Variables, configure_logs, parse_flags, read_variables
from hss_assets.errors import HssError, InputError
from hss_assets.flows import SECTIONS, connect_s3
from hss_assets.progress import show_logs
from hss_assets.reconcile.attempt import describe
from hss_assets.reconcile.stage import Stage
from hss_assets.reconcile.survey import status_of
from hss_assets.settings import Settings, load_settings
from hss_assets.storage.names import printable
from hss_assets.sync.running import Request, Result, run, synchronise
from hss_assets.wording import counted

log = logging.getLogger("hss_assets.c2t")


def main(arguments: Sequence[str] | None = None) -> int:
    flags = parse_flags(sys.argv[1:] if arguments is None else arguments)
    if flags.version:
        print(f"c2t {version('hss')} (hss)")
        return 0
    show_logs()
    try:
        variables = read_variables()
        configure_logs(variables.environment)
        settings = load_settings(flags.data, variables.environment)
        country = load_country(settings, variables.country, variables.srid)
        if flags.check_data:
            return _check(settings, country, Path(flags.check_data))
        require_data_folder(settings)
        settings.refuse_unknown_tables(SECTIONS)
        status = _import(settings, country, flags, variables) if flags.reads_files else 0
        return max(status, _derive(settings, country, flags, variables))
    except (HssError, OSError) as error:
        log.error("c2t: %s", describe(error))
        return 1
    except KeyboardInterrupt:
        return 130


def _check(settings: Settings, country: Country, folder: Path) -> int:
    from hss_assets.city.check_data import check_dataset

    problems = check_dataset(settings, country, folder)
    for problem in problems:
        print(f"- {problem}".replace("\n", "\n  "))
    count = counted(len(problems), "problem")
    print(f"{printable(str(folder))}: {count if problems else 'ready to publish'}")
    return int(bool(problems))


def _import(settings: Settings, country: Country, flags: argparse.Namespace, variables: Variables) -> int:
    box = flags.bbox and Box.parse(flags.bbox, (flags.bbox_mode or MODES[0]).strip().lower())
    request = ImportRequest(
        box=box.in_system(country.srid) if box else None,
        limit=variables.import_limit if flags.imports else 0,
        prune=flags.prune,
        credits_only=flags.sync_attribution and not (flags.imports or flags.prune),
    )
    datasets, database = DatasetStage(settings, connect_s3), DatabaseStage(settings, connect_s3)
    if country.name not in database.partitions():
        log.warning("%s has neither lod2/%s nor lod3/%s.", settings.data, country.name, country.name)
        print(f"{country.name}: nothing to import.")
        return 0
    if flags.reset_db:
        _reset(settings, country, variables.srid)
    elif variables.srid:
        _pin(settings, country)
    results = _run(datasets, database, country, request, flags.imports)
    errors = [result.error for result in results if result.error]
    for index, error in enumerate(errors):
        # The country's error repeats those of its invalid folders.
        if not any(error in later for later in errors[index + 1 :]):
            log.error("c2t: %s", error)
    print(
        _summary(settings, country)
        if any(r.ran for r in results) or errors
        else f"{country.name}: nothing changed."
    )
    return int(bool(errors))


def _derive(settings: Settings, country: Country, flags: argparse.Namespace, variables: Variables) -> int:
    errors = [r.error for r in derive(settings, country.name, flags, variables.building_limit) if r.error]
    for error in errors:
        log.error("c2t: %s", error)
    if flags.extract_features or flags.link_pylovo or flags.reset_city2tabula:
        print(summary(settings, country.name))
    return int(bool(errors))


def _run(
    datasets: DatasetStage, database: DatabaseStage, country: Country, request: ImportRequest, imports: bool
) -> list[Result]:
    def is_ours(stage: Stage, partition: str) -> bool:
        return country.name == (folders.country_of(partition) if stage is datasets else partition)

    names = folders.dataset_names(datasets.settings.data, country.name)
    results = []
    if request.box and not (request.limit or country.on_request):
        statuses = [status_of(database, country.name), *(status_of(datasets, name) for name in names)]
        if all(status.state == "fresh" for status in statuses):
            request = replace(request, box=None)
    if imports and not request.is_partial:
        if country.on_request:
            results += run([Request(datasets, name, "c2t asked for it") for name in names])
        else:
            results += synchronise([datasets], is_ours)
    if request == ImportRequest():
        return results + synchronise([database], is_ours)
    return results + run([Request(database, country.name, "c2t asked for it", request.to_options())])


def _reset(settings: Settings, country: Country, srid: int | None) -> None:
    from hss_assets.city.reset import reset_database, reset_features

    datasets, problems = folders.inspect_country(settings.data, country.name)
    if problems:
        raise InputError("\n".join(["The database is kept, because it could not be built again:", *problems]))
    reset_features(settings, country.name)
    reset_database(settings, country.name, srid or read_pins(settings, country.name).srid)
    log.info("%s: dropped the database; %d datasets are left to import.", country.name, len(datasets))


def _pin(settings: Settings, country: Country) -> None:
    if read_pins(settings, country.name).srid != country.srid:
        from hss_assets.city.database.importing import pin_srid

        pin_srid(settings, country)


def _summary(settings: Settings, country: Country) -> str:
    from hss_assets.city.database.table import Snapshot, buildings_table

    held = Snapshot(buildings_table(settings, country.name)).held()
    return (
        f"{country.name}: {sum(file.buildings for file in held.values())} buildings from {len(held)} files."
    )


if __name__ == "__main__":
    sys.exit(main())
