import shutil

from hss_assets_tests.city.driving import City
from hss_assets_tests.city.files import block
from hss_assets_tests.support.cases import ChangeCases


class TestCity(ChangeCases):
    flow = "city"
    stage = "city_dataset"

    def put(self, site, name, version):
        return City(site).put("tile.gml", {version: block()}, dataset=name)

    def shown(self, site, name):
        return "".join(City(site).heights())

    def delete_output(self, site, name):
        shutil.rmtree(site.data / "var/kept/city/germany/buildings")

    def partition(self, name):
        return f"lod2/germany/{name}"

    def remove_input(self, site, file):
        shutil.rmtree(file.parents[1])
