"""A real `hss up`, with its daemon, queue and UI."""

import signal
import subprocess
from contextlib import contextmanager, suppress

import httpx
import psutil

from hss_assets.reconcile.keys import to_key
from hss_assets.reconcile.ledger import Ledger
from hss_assets_tests.support.processes import survivors
from hss_assets_tests.support.servers import HOST, free_ports, kill_tree
from hss_assets_tests.support.waiting import until

_REPOSITORY = {"repositoryLocationName": "hss", "repositoryName": "__repository__"}


class Up:
    def __init__(self, site):
        self.site = site
        self.port, self.ui_port = free_ports(2)
        self.url, self.ui_url = f"http://{HOST}:{self.port}", f"http://{HOST}:{self.ui_port}"
        self.log = site.data.parent / "up.log"

    def start(self):
        command = self.site.command("up", "--port", self.port, "--dagster-port", self.ui_port)
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, env=self.site.environment, stdout=log, stderr=log)
        until(lambda: self.ui_url in self.log.read_text() or self.process.poll() is not None, "hss up")
        assert self.process.poll() is None, self.log.read_text()

    def stop(self):
        """Returns the exit status, and the processes that outlived it."""
        family = psutil.Process(self.process.pid).children(recursive=True)
        self.process.send_signal(signal.SIGTERM)
        status = self.process.wait(90)
        return status, survivors(family)

    def ask(self, query, **variables):
        reply = httpx.post(
            f"{self.ui_url}/graphql", json={"query": query, "variables": variables}, timeout=90
        ).json()
        assert "errors" not in reply, reply
        return next(iter(reply["data"].values()))

    def runs(self, partition, *jobs):
        """The statuses of a partition's runs, oldest first."""
        found = self.ask(
            "query($tags: [ExecutionTag!]) { runsOrError(filter: {tags: $tags}) "
            "{ ... on Runs { results { status jobName } } } }",
            tags=[{"key": "dagster/partition", "value": to_key(partition)}],
        )
        return [run["status"] for run in reversed(found["results"]) if run["jobName"] in jobs]

    def launch(self, job, partition):
        """As the UI's launch button does."""
        tags = [{"key": "dagster/partition", "value": to_key(partition)}]
        launched = self.ask(
            "mutation($run: ExecutionParams!) { launchRun(executionParams: $run) { __typename } }",
            run={"selector": {**_REPOSITORY, "jobName": job}, "executionMetadata": {"tags": tags}},
        )
        assert launched["__typename"] == "LaunchRunSuccess", launched

    def backfill(self, assets, partitions):
        """As the UI's backfill dialog does. Returns the status that it ends with."""
        selection = [{"path": asset.split("/")} for asset in assets]
        launched = self.ask(
            "mutation($p: LaunchBackfillParams!) { launchPartitionBackfill(backfillParams: $p) "
            "{ ... on LaunchBackfillSuccess { backfillId } ... on PythonError { message } } }",
            p={"assetSelection": selection, "partitionNames": list(map(to_key, partitions))},
        )
        query = (
            "query($id: String!) { partitionBackfillOrError(backfillId: $id) "
            "{ ... on PartitionBackfill { status } } }"
        )

        def ended():
            status = self.ask(query, id=launched["backfillId"])["status"]
            return status != "REQUESTED" and status

        return until(ended, "the backfill")

    def freeze_run(self, stage, partition):
        """Stop the process of the partition's next run in its tracks, and return it."""
        ledger = Ledger(self.site.settings, stage, partition)
        until(lambda: ledger.last() and ledger.last().outcome == "started", "a run to begin", pause=0.02)
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if any(file.path == str(ledger.lock) and file.mode != "r" for file in child.open_files()):
                    child.suspend()
                    return child
        raise AssertionError("the run ended before it could be stopped")


class Worker:
    """A real `hss worker`, which may know the data folder by another path."""

    def __init__(self, site, name, runs, data=None):
        self.log = site.data.parent / f"{name}.log"
        command = site.command("--data", data or site.data, "worker", "--runs", runs)
        with self.log.open("a") as log:
            self.process = subprocess.Popen(command, env=site.environment, stdout=log, stderr=log)

    def runs(self):
        """The processes that carry out its runs, or wait for one."""
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.process.pid).children()
        return []

    def kill(self):
        """The main process alone: the others must die with it."""
        self.process.kill()
        self.process.wait()


@contextmanager
def hss_up(site):
    up = Up(site)
    try:
        up.start()
        yield up
    finally:
        if up.process.poll() is None:
            kill_tree(up.process.pid)
            up.process.wait()
