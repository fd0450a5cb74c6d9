"""Collectors driven without Dagster, and the standard file in few words."""

import csv
import io
from datetime import UTC, datetime, timedelta

import polars as pl

from hss_assets.measurements import collector_run
from hss_assets.measurements.reading.reader import Document, Reader
from hss_assets.measurements.settings import Collector
from hss_assets.measurements.usage.build import build_month
from hss_assets.measurements.usage.query import ask
from hss_assets.measurements.usage.report import answer
from hss_assets.reconcile.attempt import begin

HEADER = "providerId,meterId,eventId,startAt,duration,measurement.watts"


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def table(*rows):
    """CSV from dictionaries, which need not have the same keys."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list({key: None for row in rows for key in row}), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def row(start="2024-01-10T12:00", minutes=60, meter="m", provider="acme", event="e", id=None, **values):
    """`watts` and `kwh` are measures, and any other keyword is a column of that name."""
    start = at(start) if isinstance(start, str) else start
    measures = {
        f"measurement.{n}": values.pop(n) for n in ("watts", "kwh", "register_kwh", "celsius") if n in values
    }
    return {
        **({"sourceUniqueId": id} if id else {}),
        "providerId": provider,
        "meterId": meter,
        "eventId": event,
        "startAt": start.isoformat(),
        "endAt": (start + timedelta(minutes=minutes)).isoformat(),
        **measures,
        **values,
    }


def meter(name, purpose="mains", provider="acme", **values):
    return {"providerId": provider, "meterId": name, "purpose": purpose, **values}


def deliver(site, path, *rows):
    return site.write(f"measurements/{path}", table(*rows))


def collect(site, *names, usage=True):
    """Run these collectors, or all, and then every month. Returns what each collector loaded."""
    collectors, months = site.stages("measurements")
    loaded = {}
    for name in names or collectors.partitions():
        with begin(collectors, name) as attempt:
            attempt.once(collector_run.fetch)
            loaded[name] = attempt.once(collector_run.load)
            attempt.finish()
    for month in months.partitions() if usage else ():
        build_month(site.settings, month)
    return loaded


def withdraw(site, name, file=None):
    site.stages("measurements")[0].withdrawal(name, file).carry_out()


def usage(site, by="", zone="UTC", start=None, end=None, measure=None, **filters):
    filters = {name: [value] for name, value in filters.items()}
    return answer(site.settings, ask([by], zone, start, end, filters, measure)).as_json()


class Read:
    """One document through a collector with these settings."""

    def __init__(self, content, name="file.csv", **settings):
        content = content.encode() if isinstance(content, str) else content
        reader = Reader("test", Collector(**settings))
        batches = list(reader.read([Document(1, name, lambda: io.BytesIO(content))]))
        self.outcome = reader.outcomes[1]
        self.error, self.warnings = self.outcome.error, self.outcome.warnings
        good = [rows for kind, rows in batches if kind != "rejected" and not self.error]
        self.rows = (
            pl.concat(good, how="diagonal").sort("line", maintain_order=True) if good else pl.DataFrame()
        )
        self.rejected = sorted(r[1:] for kind, rows in batches if kind == "rejected" for r in rows.rows())

    def __getitem__(self, column):
        assert self.error is None
        return self.rows[column if column in self.rows else f"measure:{column}"].to_list()

    def clock(self, column="start_at"):
        return [f"{moment:%H:%M}" for moment in self[column]]
