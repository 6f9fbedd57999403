import threading
import time
from concurrent.futures import Future


def eventually(probe, what, seconds=20):
    """The first truthy result of `probe`. The limit only ends a failing test; it measures nothing."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.02)
    return result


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
