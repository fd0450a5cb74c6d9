"""Runs the command line of Dagster's daemon or UI, whose module is the first argument.

Each asks the code server whether it has restarted, on a new connection every second, and Dagster has no
setting for that. Once for each round of the sensors is enough, and much cheaper while nothing happens.
"""

import importlib
import sys

_SECONDS_BETWEEN_LOOKS = 5

if __name__ == "__main__":
    from dagster._grpc import server_watcher

    server_watcher.WATCH_INTERVAL = _SECONDS_BETWEEN_LOOKS
    importlib.import_module(sys.argv.pop(1)).main()
