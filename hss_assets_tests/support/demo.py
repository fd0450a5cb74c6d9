"""The demo with its one detailed month, for tests that need not wait for two years to be built."""

import shutil

from hss_assets.demo.site import write_demo


def write_short_demo(data):
    write_demo(data)
    shutil.rmtree(data / "measurements/history")
    (data / "measurements/buildings.csv").unlink()
    settings = data / "hss.toml"
    settings.write_text(settings.read_text().replace("weather_meter", "# weather_meter"))
