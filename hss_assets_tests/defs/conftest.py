import pytest

from hss_assets_tests.support.demo import write_short_demo
from hss_assets_tests.support.site import Site


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo site, built."""
    site = Site(tmp_path_factory.mktemp("demo") / "data")
    write_short_demo(site.data)
    assert not any(site.sync().values())
    return site
