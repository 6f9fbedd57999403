import threading
import time
from concurrent.futures import Future

_DAY_S = 86_400


def eventually(probe, what, seconds=60):
    """The first truthy result of `probe`. The limit only ends a failing test; it measures nothing."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.02)
    return result


def stay_within_one_day(seconds):
    """Waits for the next UTC day, if this one has less than that left."""
    if (left := -time.time() % _DAY_S) < seconds:
        time.sleep(left + 0.1)


def in_background(function, *arguments, **options):
    """A future for the call, made on a thread that cannot keep a failed test alive."""
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments, **options))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
