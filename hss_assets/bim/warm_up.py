"""Start-up of the process that reads models. For a small model, imports take longer than the work."""

import sys
from importlib import import_module


class _NoPandas:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("a model reader runs without pandas", name=name)


def do_without_pandas() -> None:
    """Arrow loads pandas, if it can, merely to see whether a list is a Series. For worker processes only."""
    if _NoPandas not in sys.meta_path:
        sys.meta_path.insert(0, _NoPandas)


def load_reader() -> None:
    do_without_pandas()
    for module in ("hss_assets.bim.ifc.reader", "hss_assets.bim.model_cache", "pyarrow.compute"):
        import_module(module)
