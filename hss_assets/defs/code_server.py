"""Dagster's command line for the code server, which ends when one of its threads fails.

The thread that clears finished runs does not survive a full disk. Without it, each later run would keep
its pipes open, until none could start. `hss up` restarts a server that has ended.
"""

import os
import threading


def _end(failure: threading.ExceptHookArgs) -> None:
    try:
        threading.__excepthook__(failure)
    finally:
        os._exit(1)


if __name__ == "__main__":
    from dagster._cli import main

    threading.excepthook = _end
    main()
