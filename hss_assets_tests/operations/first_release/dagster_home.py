"""Three runs and a stopped sensor. `make.py` runs this with the first release's code and test helpers."""

import sys
from pathlib import Path

from dagster._core.remote_origin import (
    RegisteredCodeLocationOrigin,
    RemoteInstigatorOrigin,
    RemoteRepositoryOrigin,
)
from dagster._core.scheduler.instigation import InstigatorState, InstigatorStatus, InstigatorType
from hss_assets.defs.home import open_instance

from hss_assets_tests.operations.helpers import READING
from hss_assets_tests.support.site import Site

site = Site(Path(sys.argv[1]))
site.write("measurements/old/a.csv", READING)
assert not any(site.sync().values())
repository = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("hss"), "__repository__")
with open_instance(site.settings) as instance:
    origin = RemoteInstigatorOrigin(repository, "city_sensor")
    instance.add_instigator_state(InstigatorState(origin, InstigatorType.SENSOR, InstigatorStatus.STOPPED))
