"""A collector's function, for the collector `nem12` in collectors.toml. Put it beside hss.toml."""

import csv
import io
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import BinaryIO


def rows(file: BinaryIO, path: str) -> Iterator[dict[str, object]]:
    for record in csv.reader(io.TextIOWrapper(file, "utf-8")):
        if record[:1] == ["200"]:
            series = {"nmi": record[1], "channel": record[4], "unit": record[7], "minutes": int(record[8])}
        elif record[:1] == ["300"]:
            day, step = datetime.strptime(record[1], "%Y%m%d"), series["minutes"]
            for n, value in enumerate(record[2 : 2 + 1440 // step]):
                yield {**series, "start": day + timedelta(minutes=n * step), "value": value}
