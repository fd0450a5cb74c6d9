import sys
import threading

from hss_assets.runtime.supervisor import Service, Supervisor

# In place of Dagster's code server: one whose helper thread meets a full disk while it waits for requests.
LOSES_A_THREAD = """
import threading, time

def clear_runs():
    raise OSError("No space left on device")

threading.Timer(0.5, threading.Thread(target=clear_runs, name="cleanup").start).start()
time.sleep(60)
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
