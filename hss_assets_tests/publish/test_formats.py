import pytest

from hss_assets.errors import SettingsError
from hss_assets_tests.publish.archives import contents, publish


@pytest.mark.parametrize("pattern", ["retired/*.json", "data/plant/.*.hss", "tiles/plant/.hss-tiles.json"])
def test_a_record_of_a_newer_release_is_refused_untouched(site, pattern):
    publish(site)
    publish(site, files=contents("B"))
    (record,) = (site.data / "var/derived/publish").glob(pattern)
    record.write_text('{"format": 2}')
    with pytest.raises(SettingsError, match="has format 2"):
        publish(site)
    assert record.read_text() == '{"format": 2}'
