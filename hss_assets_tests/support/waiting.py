import time


def until(condition, what, seconds=180, pause=1):
    """Poll until `condition()` is true, and return its value. The deadline allows for a busy machine."""
    started = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, f"waited {seconds} s for {what}"
        time.sleep(min(0.05 + waited / 5, pause))
    return value
