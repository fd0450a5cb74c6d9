import subprocess
import sys

# In place of Dagster's server: one whose helper thread meets a full disk while it waits for requests.
PROGRAM = """
import runpy, sys, threading, types

def clear_runs():
    raise OSError("No space left on device")

def main():
    thread = threading.Thread(target=clear_runs)
    thread.start()
    thread.join()
    print("serving on")

sys.modules["dagster._cli"] = types.SimpleNamespace(main=main)
runpy.run_module("hss_assets.defs.code_server", run_name="__main__")
"""


def test_the_code_server_ends_with_any_of_its_threads():
    ended = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stdout) == (1, "")
    assert "No space left" in ended.stderr
