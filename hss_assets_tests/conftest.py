import gc
import os
import signal
from contextlib import nullcontext
from functools import cache

import pytest
from alembic.script import ScriptDirectory
from hypothesis import HealthCheck, settings

from hss_assets import workers
from hss_assets.runtime.instance import open_instance
from hss_assets.storage.silence import forget_silences
from hss_assets.sync import running
from hss_assets_tests.support.forked_workers import ForkedWorker
from hss_assets_tests.support.servers import postgres, s3_server, sshd  # noqa: F401
from hss_assets_tests.support.site import Site

settings.register_profile(
    "hss",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("hss")

for name in [name for name in os.environ if name.startswith("HSS_") or name == "DAGSTER_HOME"]:
    del os.environ[name]
os.environ.update(AWS_EC2_METADATA_DISABLED="true", DAGSTER_DISABLE_TELEMETRY="1", PROJ_NETWORK="OFF")
# Its idle threads spin, on cores that other tests need.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# A background job ignores SIGINT. Dagster would do the same for SIGTERM, and the tests' servers inherit it.
signal.signal(signal.SIGINT, signal.default_int_handler)

_FLOWS = {
    "bim",
    "deliveries",
    "city",
    "city_features",
    "energy",
    "guides",
    "measurements",
    "ngsi",
    "publish",
    "site",
    "viewer",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("mostly_shared") and item.cls.flow != "city":
            item.add_marker(pytest.mark.long)
    # The longest files go first, so that the others fill the cores meanwhile.
    items.sort(key=lambda item: not ("test_real_daemon" in item.nodeid or "viewer/test_in_b" in item.nodeid))
    # By now every library is loaded, and would be searched for garbage again and again.
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def migrations_read_once():
    """Dagster reads all its migrations anew for each database that it opens."""
    read, known = ScriptDirectory.from_config, {}

    def once(config):
        return known.setdefault(config.get_main_option("script_location"), read(config))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ScriptDirectory, "from_config", once)
        yield


@pytest.fixture(scope="module", autouse=True)
def history_in_memory(request):
    """Dagster's files take two thirds of a small run's time, and a flow's results do not depend on them."""

    @cache
    def instance():
        from dagster import DagsterInstance

        return DagsterInstance.ephemeral()

    with pytest.MonkeyPatch.context() as patch:
        if _FLOWS & set(request.path.relative_to(request.config.rootpath).parts):
            patch.setattr(running, "open_instance", lambda settings: nullcontext(instance()))
        yield


@pytest.fixture(scope="module", autouse=True)
def forked_workers(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.path.name != "test_workers.py":
            patch.setattr(workers, "_spawn", ForkedWorker)
        yield


@pytest.fixture
def history_on_disk():
    """For a flow's test that looks at what Dagster has recorded."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(running, "open_instance", open_instance)
        yield


@pytest.fixture
def site(tmp_path):
    """An empty data folder with no settle time."""
    return Site(tmp_path / "data")


@pytest.fixture(autouse=True)
def own_secrets(monkeypatch):
    """A password of one test must not be hidden in the messages of the next."""
    monkeypatch.setattr("hss_assets.redaction._known", frozenset())


@pytest.fixture(autouse=True)
def no_silent_servers():
    forget_silences()
