import json
import zipfile

from hss_assets_tests.bim.ifc_files import box_model
from hss_assets_tests.support.cases import ChangeCases


class TestChanges(ChangeCases):
    flow = stage = "bim"

    def put(self, site, name, version):
        return site.write(
            f"inbox/{name}/model.ifc", box_model(seed=version, height={"A": 3, "B": 4}[version])
        )

    def shown(self, site, name):
        with zipfile.ZipFile(site.data / f"outbox/{name}.zip") as archive:
            [model] = json.loads(archive.read("manifest.json"))["models"]
        version = {3: "A", 4: "B"}[model["extent_m"][2]]
        assert site.sql(f"SELECT global_id[2] FROM elements WHERE group_name = '{name}'") == [(version,)]
        return version

    def delete_output(self, site, name):
        (site.data / f"outbox/{name}.zip").unlink()
