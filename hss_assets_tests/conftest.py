import os
import signal

import pytest
from hypothesis import HealthCheck, settings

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
# A background job ignores SIGINT. Dagster would do the same for SIGTERM, and the tests' servers inherit it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def site(tmp_path):
    """An empty data folder with no settle time."""
    return Site(tmp_path / "data")


@pytest.fixture(autouse=True)
def own_secrets(monkeypatch):
    """A password of one test must not be hidden in the messages of the next."""
    monkeypatch.setattr("hss_assets.redaction._known", frozenset())
