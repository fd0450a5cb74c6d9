import time


def until(condition, what, seconds=180):
    """Poll until `condition()` is true, and return its value. The deadline allows for a busy machine."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.1)
    return value
