"""What the server of `forked_workers` imports, once."""

import sys
from importlib import import_module

from hss_assets.bim.warm_up import load_reader

finders = list(sys.meta_path)
load_reader()
for name in ("bim.tileset", "bim.plant.readers", "workers"):
    import_module(f"hss_assets.{name}")
sys.meta_path[:] = finders
