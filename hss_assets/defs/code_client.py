"""Runs the command line of Dagster's daemon or UI, whose module is the first argument.

Each asks the code server whether it has restarted, on a new connection every second, and Dagster has no
setting for that. Once for each round of the sensors is enough, and much cheaper while nothing happens.
"""

import importlib
import logging
import sys

_SECONDS_BETWEEN_LOOKS = 5


def _is_news(record: logging.LogRecord) -> bool:
    """A sensor prints what it cannot go on with. Dagster would bury that in two tracebacks."""
    error = record.exc_info[1] if record.exc_info else None
    reports = getattr(error, "user_code_process_error_infos", ())
    return not any(report.cause and report.cause.cls_name == "Failure" for report in reports)


if __name__ == "__main__":
    from dagster._grpc import server_watcher

    server_watcher.WATCH_INTERVAL = _SECONDS_BETWEEN_LOOKS
    logging.getLogger("dagster.daemon.SensorDaemon").addFilter(_is_news)
    importlib.import_module(sys.argv.pop(1)).main()
