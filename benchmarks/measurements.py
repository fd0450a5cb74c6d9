"""The input is a year of readings from 100 meters in one standard CSV file, with no ids. Whole processes are
timed, start-up included. The first row runs a collector's steps alone, without Dagster and without usage. dlt
reads the file with PyArrow and merges it into DuckDB on the four columns of the default id, with no
validation. DuckDB alone loads it, keeps one row of each id and sums by hour, into a database file. Polars
only turns it into Parquet. They take turns, and each counts with its median of three. The usage question is
put to `hss serve` three times, and once as a command.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

import polars as pl
from harness import HSS, Measured, measure, median, peer, report
from services import running

METERS = 100
START_MS = 1_704_067_200_000
DAY_MS = 86_400_000
YEAR_MS = 366 * DAY_MS
DAYS = [f"{date(2024, 1, 1) + timedelta(n)}T" for n in range(400)]
SECONDS = [f"{n // 3600:02}:{n // 60 % 60:02}:{n % 60:02}.000Z" for n in range(86_400)]
VARIABLES = {"HSS_SETTLE_SECONDS": "0", "RUNTIME__DLTHUB_TELEMETRY": "false"}
Result = tuple[str, str, str, bool | None]

INGEST = """
import sys
from hss_assets.reconcile.attempt import begin
from hss_assets.measurements import collector_run
from hss_assets.measurements.stages import CollectorStage
from hss_assets.settings import load_settings

with begin(CollectorStage(load_settings(sys.argv[1]), None), "bench") as attempt:
    attempt.once(collector_run.fetch)
    attempt.once(collector_run.load)
"""
POLARS = "import sys, polars; polars.scan_csv(sys.argv[1], try_parse_dates=True).sink_parquet(sys.argv[2])"
DUCKDB = """
import sys, duckdb

database = duckdb.connect(sys.argv[2])
database.execute(
    "CREATE TABLE readings AS SELECT DISTINCT ON (providerId, meterId, eventId, startAt) * FROM read_csv(?)",
    [sys.argv[1]],
)
database.execute('''
    CREATE TABLE hourly AS
    SELECT providerId, meterId, eventId, location, epoch_ms(startAt) // 3600000 AS hour,
        sum("measurement.watts" * duration) / 3.6e9 AS kwh
    FROM readings GROUP BY ALL
''')
database.close()
"""
DLT = """
import sys, dlt, pyarrow.csv

@dlt.resource(write_disposition="merge", primary_key=("providerId", "meterId", "eventId", "startAt"))
def measurements():
    yield from pyarrow.csv.open_csv(sys.argv[1], pyarrow.csv.ReadOptions(block_size=64 << 20))

destination = dlt.destinations.duckdb(sys.argv[2] + "/bench.duckdb")
dlt.pipeline("bench", sys.argv[2], destination=destination, dataset_name="data").run(measurements())
"""


def readings(first: int, count: int, step_ms: int) -> pl.DataFrame:
    """Rows of the standard file, in the order of time. Each meter has its own second, as real ones do."""
    row = pl.int_range(first, first + count)
    meter = row % METERS
    start = START_MS + row // METERS * step_ms + meter % 60 * 1000
    return pl.select(
        providerId=pl.lit("acme"),
        meterId=_spelt(meter, [f"edge-{n}" for n in range(METERS)]),
        eventId=pl.lit("broadcast"),
        startAt=_spelt((start - START_MS) // DAY_MS, DAYS) + _spelt(start % DAY_MS // 1000, SECONDS),
        duration=pl.lit(step_ms),
        location=_spelt(meter // 10, [f"region:eu/country:uk/site:london/rack:{n}" for n in range(METERS)]),
        **{"measurement.watts": (row.hash(1) % 40_000).cast(pl.Float64) / 100},
    )


def _spelt(number: pl.Expr, texts: list[str]) -> pl.Expr:
    """Formatting each row would take a good part of the benchmark's time."""
    return pl.lit(pl.Series(texts)).gather(number)


def write_year(data: Path, rows: int) -> Path:
    """One file that spans the twelve months of 2024."""
    file = data / "measurements" / "bench" / "year.csv"
    file.parent.mkdir(parents=True)
    with file.open("wb") as out:
        for first in range(0, rows, 1_000_000):
            part = readings(first, min(1_000_000, rows - first), step_for(rows))
            part.write_csv(out, include_header=not first)
    return file


def step_for(rows: int) -> int:
    return (YEAR_MS - DAY_MS) * METERS // rows // 1000 * 1000


def check_rows(data: Path, expected: int) -> None:
    query = "select count(*) from measurement_values"
    found = measure([*HSS, "--data", data, "sql", query, "--format", "csv"]).output.split()[-1]
    if int(found) != expected:
        raise SystemExit(f"The table has {found} rows, not {expected}.")


def against_peers(folder: Path, scale: float) -> list[Result]:
    rows, data = int(10_000_000 * scale), folder / "data"
    file = write_year(data, rows)
    output = data / "var"

    def afresh(*command: str | Path) -> Measured:
        shutil.rmtree(output, ignore_errors=True)
        output.mkdir()
        return measure(command, VARIABLES)

    commands = (
        [sys.executable, "-c", POLARS, file, output / "peer.parquet"],
        [peer("dlt") / "python", "-c", DLT, file, output],
        [sys.executable, "-c", DUCKDB, file, output / "peer.duckdb"],
        [sys.executable, "-c", INGEST, data],
        [*HSS, "--data", data, "sync"],
    )
    rounds = [[afresh(*command) for command in commands] for _ in range(3)]
    polars, dlt, duckdb, ingest, sync = map(median, zip(*rounds, strict=True))
    check_rows(data, rows)
    faster, slower = dlt.seconds / ingest.seconds, sync.seconds / polars.seconds
    return [
        (
            f"keep, read, validate, de-duplicate and commit {rows:,} rows",
            f"{ingest.seconds:.1f} s ({ingest.cpu_seconds:.0f} s CPU), {ingest.peak_mb:.0f} MB; dlt "
            f"{dlt.seconds:.1f} s ({dlt.cpu_seconds:.0f} s CPU), {dlt.peak_mb:.0f} MB: "
            f"{faster:.2f} times faster",
            "1.5 times faster",
            faster >= 1.5,
        ),
        (
            "the whole `hss sync`, with 12 months of usage",
            f"{sync.seconds:.1f} s ({sync.cpu_seconds:.0f} s CPU); Polars {polars.seconds:.1f} s "
            f"({polars.cpu_seconds:.0f} s CPU): {slower:.1f} times",
            "3 times at most",
            slower <= 3,
        ),
        (
            "the same, against DuckDB",
            f"{sync.peak_mb:.0f} MB; DuckDB {duckdb.seconds:.1f} s ({duckdb.cpu_seconds:.0f} s CPU), "
            f"{duckdb.peak_mb:.0f} MB: {sync.seconds / duckdb.seconds:.2f} times",
            "1.5 times at most, under 1 GB",
            sync.seconds <= 1.5 * duckdb.seconds and sync.peak_mb < 1000,
        ),
        appended_line(data, file, rows),
    ]


def appended_line(data: Path, file: Path, rows: int) -> Result:
    def kept() -> int:
        return sum(path.stat().st_size for path in (data / "var" / "kept").rglob("*") if path.is_file())

    before = kept()
    with file.open("ab") as out:
        readings(rows, 1, step_for(rows)).write_csv(out, include_header=False)
    run = measure([*HSS, "--data", data, "sync"], VARIABLES)
    check_rows(data, rows + 1)
    grown = kept() - before
    result = f"{grown:,} bytes more in `var/kept/`; {run.seconds:.1f} s"
    return "`hss sync` of one line appended to that file", result, "under 100 kB", grown < 100_000


def large_table(folder: Path, scale: float) -> list[Result]:
    rows, data = int(50_000_000 * scale), folder / "data"
    file = write_year(data, rows)
    gigabytes = file.stat().st_size / 1e9
    first = measure([*HSS, "--data", data, "sync"], VARIABLES)
    readings(rows, 1000, step_for(rows)).write_csv(file.with_name("more.csv"))
    added = measure([*HSS, "--data", data, "sync"], VARIABLES)
    check_rows(data, rows + 1000)

    command = measure(
        [*HSS, "--data", data, "usage", "--by", "meter,day", "--tz", "Europe/London", "--format", "csv"]
    )
    times = []
    with running(data, "serve") as (fetch, _):
        for _ in range(3):
            started = time.perf_counter()
            answer = fetch("/api/v1/usage?by=meter,day&time_zone=Europe/London&from=2024&to=2025")
            times.append(time.perf_counter() - started)
            if len(json.loads(answer)["rows"]) < 360 * METERS:
                raise SystemExit(f"The answer is not that of a year: {answer[:2000]!r}")
    query = statistics.median(times)
    return [
        (
            f"`hss sync` of one file of {gigabytes:.1f} GB, {rows:,} rows",
            f"{first.peak_mb:.0f} MB, {first.seconds:.0f} s",
            "under 2 GB",
            first.peak_mb < 2000,
        ),
        (
            "`hss sync` of 1,000 more rows, usage included",
            f"{added.seconds:.1f} s ({added.cpu_seconds:.1f} s CPU)",
            "under 5 s",
            added.seconds < 5,
        ),
        (
            "that year's usage by meter and local day",
            f"{query:.2f} s, the first time {times[0]:.2f} s; {command.seconds:.2f} s as a command",
            "under 1 s",
            query < 1,
        ),
    ]


def many_files(folder: Path, scale: float) -> list[Result]:
    count, data = int(10_000 * scale), folder / "data"
    (data / "measurements" / "bench").mkdir(parents=True)
    for index, part in enumerate(readings(0, count * 100, 60_000).iter_slices(100)):
        part.write_csv(data / "measurements" / "bench" / f"{index}.csv")
    first = measure([*HSS, "--data", data, "sync", "--json"], VARIABLES)
    runs = first.output.count('"partition": "bench"')
    idle = measure([*HSS, "--data", data, "sync"], VARIABLES)
    check_rows(data, count * 100)
    result = f"{first.seconds:.1f} s ({first.cpu_seconds:.0f} s CPU); {idle.seconds:.1f} s with nothing new"
    return [(f"`hss sync` of {count:,} files of 100 rows", f"{runs} run: {result}", "one run", runs == 1)]


def main() -> None:
    parts = {"peers": against_peers, "large": large_table, "files": many_files}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--scale", type=float, default=1)
    options = parser.parse_args()
    results = []
    for name in options.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            results += parts[name](Path(folder), options.scale)
    report("Measurements", results, "dlt", "DuckDB", "Polars")


if __name__ == "__main__":
    main()
