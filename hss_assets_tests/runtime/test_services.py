import json
import subprocess
import sys
import threading

from hss_assets.runtime import dagster_program
from hss_assets.runtime.supervisor import Service, Supervisor

# In place of Dagster's code server: one whose helper thread meets a full disk while it waits for requests.
LOSES_A_THREAD = """
import threading, time

def clear_runs():
    raise OSError("No space left on device")

threading.Timer(0.5, threading.Thread(target=clear_runs, name="cleanup").start).start()
time.sleep(60)
"""
# What the daemon does when it and a run create one database at once, and a tick then fails.
LOGS_AFTER_A_RACE = """
import logging
from dagster._utils.log import configure_loggers

configure_loggers(formatter="json", log_level="WARNING")
logging.info("Encountered apparent concurrent init")
logging.getLogger("dagster.daemon.SensorDaemon").error("The tick failed.")
"""


def test_a_service_that_prints_its_fatal_line_is_restarted(monkeypatch, capfd):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    restarted = threading.Event()

    def stop():
        restarted.set()
        supervisor._stopping.set()

    command = [sys.executable, "-c", LOSES_A_THREAD]
    service = Service("it", command, on_restart=stop, fatal_line="Exception in thread cleanup")
    supervisor = Supervisor([service], {})
    supervisor.run(lambda: None)
    assert restarted.is_set()
    assert "Exception in thread cleanup" in capfd.readouterr().err


def test_the_daemon_prints_each_record_once_though_something_logs_to_the_root(tmp_path):
    (script := tmp_path / "daemon").write_text(LOGS_AFTER_A_RACE)
    command = [sys.executable, "-m", dagster_program.__name__, script]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(ended.stdout)["event"] == "The tick failed."
    assert ended.stderr == ""
