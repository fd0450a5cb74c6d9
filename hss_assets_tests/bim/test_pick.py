"""From an IFC file to a pick in CesiumJS, and on to the GeoPackage."""

import numpy as np

from hss_assets_tests.bim.archives import converted
from hss_assets_tests.bim.ifc_files import box_model
from hss_assets_tests.geo.formulas import ecef, from_utm
from hss_assets_tests.support.browser import cesium_view
from hss_assets_tests.support.gltf import validator_faults


def test_a_pick_leads_to_the_elements_row(site, tmp_path):
    archive = converted(site.write("a.ifc", box_model(3)), tmp_path)
    assert validator_faults(archive.folder / "3dtiles") == []
    # Near the top of each wall, which a model lying on its side would leave empty.
    tops = [ecef(*from_utm(32, 513_000.5 + 2 * number, 5_403_000.5), 252.7) for number in range(3)]
    with cesium_view() as view:
        view.load(archive.folder / "3dtiles")
        view.look_at(np.mean(tops, axis=0), 15, pitch=-5)
        picked = [view.pick(top)["FeatureID"] for top in tops]
    names = dict(archive.sql("SELECT FeatureID, Name FROM features"))
    assert [names[feature_id] for feature_id in picked] == ["Wall 0", "Wall 1", "Wall 2"]
