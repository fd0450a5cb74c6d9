"""`hss doctor`."""

import argparse
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from typing import Literal

from hss_assets.cli.arguments import Commands, require_data_folder
from hss_assets.cli.output import print_table
from hss_assets.errors import HssError
from hss_assets.flows import SECTIONS, all_stores, connect_s3, maintenance, open_stages
from hss_assets.operations import checks
from hss_assets.operations.maintenance import Caution, Check
from hss_assets.reconcile.attempt import describe
from hss_assets.redaction import redact
from hss_assets.runtime.ui import stopped_sensors
from hss_assets.server import maintenance as server
from hss_assets.settings import Settings, load_settings


@dataclass(frozen=True)
class Finding:
    state: Literal["ok", "warning", "fault"]
    subject: str
    text: str


def register(commands: Commands) -> None:
    summary = "check settings, folders, stores and connections, changing nothing; 1 on a fault"
    parser = commands.add_parser("doctor", help=summary, description=f"{summary.capitalize()}.")
    parser.set_defaults(without_settings=_doctor)
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.add_argument("--call-webhook", action="store_true", help="also send the webhook a test message")


def diagnose(settings: Settings, *, call_webhook: bool = False) -> list[Finding]:
    sources: dict[str, Callable[[], Iterable[Check]]] = {
        "data folder": partial(checks.of_data_folder, settings),
        "stores": lambda: checks.of_stores(settings, all_stores()),
        "inputs": lambda: checks.of_inputs(open_stages(settings)),
        "cluster": partial(checks.of_cluster, settings),
        "webhook": partial(checks.of_webhook, settings, call=call_webhook),
        "server": partial(server.checks, settings),
        **{flow: partial(own, settings, connect_s3) for flow, own in maintenance("checks").items()},
    }
    findings = list(_findings("settings", partial(checks.of_settings, settings, SECTIONS)))
    # A mistake in a table shows again in every check that reads the table.
    mistakes = tuple(finding.text.rstrip(".") for finding in findings if finding.state == "fault")
    for subject, source in sources.items():
        findings += [found for found in _findings(subject, source) if not found.text.startswith(mistakes)]
    stopped = stopped_sensors(settings).values()
    return findings + [Finding("warning", "sensors", f"{text}.") for text in stopped]


def _doctor(options: argparse.Namespace) -> int:
    try:
        settings = load_settings(options.data)
        require_data_folder(settings)
    except (HssError, OSError) as error:
        findings = [Finding("fault", "settings", describe(error))]
    else:
        findings = diagnose(settings, call_webhook=options.call_webhook)
    if options.json:
        print(json.dumps({"findings": list(map(asdict, findings))}))
    else:
        print_table(["", "subject", "finding"], [(f.state, f.subject, f.text) for f in findings])
    return int(any(finding.state == "fault" for finding in findings))


def _findings(subject: str, source: Callable[[], Iterable[Check]]) -> Iterator[Finding]:
    try:
        yield from map(_run, source())
    except Exception as error:
        yield Finding("fault", subject, redact(describe(error)))


def _run(check: Check) -> Finding:
    try:
        return Finding("ok", check.subject, redact(check.run()))
    except Caution as caution:
        return Finding("warning", check.subject, str(caution))
    except Exception as error:
        text = " ".join(redact(describe(error)).split())
        return Finding("fault", check.subject, f"{text.rstrip('.')}. {check.mend}" if check.mend else text)
