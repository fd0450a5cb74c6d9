"""`python -m hss_assets.runtime.dagster_program PROGRAM ...` runs Dagster's daemon or UI for `hss up`."""

import logging
import runpy
import sys

from hss_assets.runtime.deadlines import limit_dagsters_waits

if __name__ == "__main__":
    limit_dagsters_waits()
    # These get handlers of their own. When two processes create a run's database at once, Dagster calls
    # `logging.info`, which gives the root logger one too: from then on each record would be printed twice.
    for name in ("dagster", "dagster-webserver"):
        logging.getLogger(name).propagate = False
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
