"""Notifications of two attributes, for 10,000 entities, are sent over loopback by a client on the same
machine. The peer is an empty FastAPI route that parses the same body and stores nothing. Nine rounds against
hss alternate with nine against the peer, and the medians are given. Afterwards, the notifications in
`ngsi_history` are counted against those that were acknowledged.

For the backlog, the spool is filled directly, and `hss sync` is timed as a whole process, with Dagster's
start and the routing by the grouping rules. So is a re-route of a file sink from one file for each entity
to one for each rule.
"""

import argparse
import asyncio
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import uvloop
from harness import HSS, Measured, measure, report

from hss_assets.ngsi.history.table import views
from hss_assets.ngsi.receive.notification import Notification
from hss_assets.ngsi.receive.spool import MAX_GROUP, Spool, SpoolWriter
from hss_assets.ngsi.rules.rule_book import RuleBook
from hss_assets.settings import load_settings
from hss_assets.storage.tables.views import connect

CONNECTIONS = 32
RULES = 100
ENTITIES = 10_000
ROUNDS = 9

EMPTY_ROUTE = """
import sys, orjson, uvicorn
from fastapi import FastAPI, Request, Response

app = FastAPI(telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False})

@app.post("/notify")
async def notify(request: Request) -> Response:
    orjson.loads(await request.body())
    return Response()

uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=False, server_header=False)
"""


def body(number: int) -> bytes:
    """What Orion sends for a meter: two attributes, one with its time."""
    moment = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(1_700_000_000 + number))
    entity = {
        "id": f"urn:meter:{number % ENTITIES}",
        "type": f"Meter{number % (RULES + 25)}",
        "power": {
            "type": "Number",
            "value": number % 9973 / 7,
            "metadata": {"TimeInstant": {"type": "DateTime", "value": moment}},
        },
        "state": {"type": "Text", "value": "on", "metadata": {}},
    }
    return json.dumps({"subscriptionId": "57458eb60962ef754e7c0998", "data": [entity]}).encode()


def lay_out(data: Path) -> Path:
    rules = [
        {
            "id": number,
            "fields": ["entityId", "entityType"],
            "regex": rf".*:\d+Meter{number}",
            "destination": f"meters_{number}",
            "fiware_service_path": "/meters",
        }
        for number in range(RULES)
    ]
    (data / "ngsi").mkdir(parents=True, exist_ok=True)
    (data / "ngsi" / "grouping_rules.conf").write_text(json.dumps({"grouping_rules": rules}))
    return data


class Sender(asyncio.Protocol):
    """Sends the next request as soon as one is answered, at far less cost than the server's."""

    def __init__(self, requests: list[bytes], answers: list[int], until: float, done: asyncio.Future) -> None:
        self.requests, self.answers, self.until, self.done = requests, answers, until, done

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        transport.write(self.requests[0])

    def data_received(self, data: bytes) -> None:
        self.answers.append(int(data[9:12]))
        if time.perf_counter() < self.until:
            self.transport.write(self.requests[len(self.answers) % len(self.requests)])
        else:
            self.transport.close()

    def connection_lost(self, error: Exception | None) -> None:
        self.done.set_result(None)


async def load(port: int, seconds: float) -> tuple[int, float]:
    """How many requests were acknowledged, and at what rate."""
    head = (
        b"POST /notify HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json; charset=utf-8\r\n"
        b"Fiware-Service: plant\r\nFiware-ServicePath: /hall\r\nNgsiv2-AttrsFormat: normalized\r\n"
        b"Content-Length: %d\r\n\r\n%s"
    )
    requests = [head % (len(text), text) for text in map(body, range(ENTITIES))]
    loop, started = asyncio.get_running_loop(), time.perf_counter()
    answers: list[int] = []
    senders = [Sender(requests, answers, started + seconds, loop.create_future()) for _ in range(CONNECTIONS)]
    for sender in senders:
        await loop.create_connection(lambda sender=sender: sender, "127.0.0.1", port)
    await asyncio.gather(*(sender.done for sender in senders))
    if set(answers) != {200}:
        raise SystemExit(f"The server answered with {set(answers)}.")
    return len(answers), len(answers) / (time.perf_counter() - started)


@contextmanager
def serving(command: list[str]) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = subprocess.Popen([*command, str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while server.poll() is None:
            with suppress(httpx.TransportError):
                httpx.get(f"http://127.0.0.1:{port}/healthz", trust_env=False)
                break
            time.sleep(0.1)
        yield port
    finally:
        server.terminate()
        server.wait()


def stored(data: Path) -> int:
    with connect(views(load_settings(data))) as connection:
        return connection.sql("SELECT count(DISTINCT notification) FROM ngsi_history").fetchall()[0][0]


def acknowledge(data: Path, seconds: float) -> list[tuple[str, str, str, bool | None]]:
    with (
        serving([*HSS, "--data", str(data), "serve", "--port"]) as ours,
        serving([sys.executable, "-c", EMPTY_ROUTE]) as theirs,
    ):
        rounds = [(uvloop.run(load(ours, seconds)), uvloop.run(load(theirs, seconds))) for _ in range(ROUNDS)]
    rate, peer = (statistics.median(each[side][1] for each in rounds) for side in (0, 1))
    ratio = statistics.median(ours[1] / theirs[1] for ours, theirs in rounds)
    measure([*HSS, "--data", data, "sync"])
    acknowledged, found = sum(each[0][0] for each in rounds), stored(data)
    return [
        ("durable acknowledgements a second", f"{rate:,.0f}", "1,000", rate >= 1000),
        ("an empty FastAPI route that parses the body", f"{peer:,.0f}", "", None),
        ("their ratio, the median of alternating rounds", f"{ratio:.2f}", "0.5", ratio >= 0.5),
        ("acknowledged, and in the table", f"{acknowledged:,} and {found:,}", "equal", acknowledged == found),
    ]


def spool(data: Path, count: int) -> None:
    settings = load_settings(data)
    writer, rules = SpoolWriter(Spool(settings), 4096), RuleBook(settings).current().version
    for start in range(0, count, MAX_GROUP):
        now = time.time_ns() // 10**6
        numbers = range(start, min(start + MAX_GROUP, count))
        writer.append(
            [Notification(0, now, "plant", "/hall", "normalized", None, "", body(n)) for n in numbers], rules
        )
    writer.close()


def drain(data: Path, count: int) -> list[tuple[str, str, str, bool | None]]:
    spool(data, count)
    run = measure([*HSS, "--data", data, "sync"])
    result = f"{run.seconds:.1f} s ({run.cpu_seconds:.1f} s of CPU), {run.peak_mb:,.0f} MB"
    met = run.seconds <= 60 and stored(data) == count if count >= 10**6 else None
    return [(f"`hss sync` of {count:,} spooled notifications", result, "60 s for a million", met)]


def rerouted(data: Path, count: int) -> Measured:
    data.mkdir()
    (data / "hss.toml").write_text('[ngsi.files.out]\nfolder = "history"\nenable_grouping = true\n')
    spool(data, count)
    measure([*HSS, "--data", data, "sync"])
    run = measure([*HSS, "--data", lay_out(data), "ngsi", "reroute", "--sink", "out"])
    moved = sum(file.read_bytes().count(b"\n") for file in data.glob("history/plant/meters/*/*.txt"))
    if moved != (expected := 2 * sum(number % (RULES + 25) < RULES for number in range(count))):
        raise SystemExit(f"The rules' files have {moved} lines, not {expected}.")
    return run


def reroute(folder: Path, count: int) -> list[tuple[str, str, str, bool | None]]:
    few, many = rerouted(folder / "few", count // 4), rerouted(folder / "many", count)
    result = f"{few.seconds:.0f} s and {many.seconds:.0f} s; {few.peak_mb:,.0f} MB and {many.peak_mb:,.0f} MB"
    met = many.seconds <= 1.2 * 4 * few.seconds and many.peak_mb <= 1.25 * few.peak_mb
    return [
        (
            f"re-route of {count // 4:,} and of {count:,}",
            result,
            "for each, 1.2 times; memory 1.25 times",
            met,
        )
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    scale = parser.parse_args().scale
    with tempfile.TemporaryDirectory() as folder:
        rows = acknowledge(lay_out(Path(folder, "served")), max(0.5, 2 * scale))
        rows += drain(lay_out(Path(folder, "spooled")), int(10**6 * scale))
        rows += reroute(Path(folder), int(10**6 * scale))
    report(f"Notifications: {CONNECTIONS} connections, {RULES} grouping rules", rows)


if __name__ == "__main__":
    main()
