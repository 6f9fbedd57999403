"""How a hook fails: with a reason, and in time."""

import threading
from collections.abc import Callable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    Result = TypeVar("Result")


class HookError(Exception):
    """Its message is shown to the user and the model, so it holds no key and no argument text."""


def explain(error: BaseException) -> str:
    return str(error) if isinstance(error, HookError) else f"the hook failed ({type(error).__name__})"


def within(seconds: float, work: "Callable[[], Result]") -> "Result":
    """Raises TimeoutError when the time is up. A socket's timeout would miss a name lookup or a trickle."""
    results: list[Result] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(seconds)
    if results:
        return results[0]
    raise errors[0] if errors else TimeoutError()
