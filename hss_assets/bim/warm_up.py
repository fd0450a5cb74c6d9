"""Start-up of the processes that convert models. For a small model, imports take longer than the work."""

import sys
from importlib import import_module


class _NoPandas:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("a conversion runs without pandas", name=name)


def do_without_pandas() -> None:
    """Arrow and pyogrio load pandas merely because it is there. For processes that do nothing but convert."""
    if _NoPandas not in sys.meta_path:
        sys.meta_path.insert(0, _NoPandas)


def load_shared() -> None:
    """What both the reading process and its parent need."""
    do_without_pandas()
    for module in ("hss_assets.bim.model_cache", "numpy.ma", "pyarrow.compute"):
        import_module(module)


def load_reader() -> None:
    load_shared()
    import_module("hss_assets.bim.ifc.reader")
