"""What holds for every governed agent, before any rule and whatever the rules say."""

from collections.abc import Sequence

from holdgate.engine.policy.outcomes import Outcome
from holdgate.engine.tools import Classification, canonical_tool
from holdgate.schemas.calls import Call

FLOOR = "holdgate"
"""The inspector that the audit names for a floor."""

_SHELL_BUDGET = 128 * 1024
_MOST_PARSED = 32 * 1024
"""Of one command. The classifier only searches the rest."""

TOO_MUCH_SHELL = Outcome(
    FLOOR,
    "shell-limit",
    "reject",
    f"the response's shell commands are over the limit of {_SHELL_BUDGET} characters",
    floor=True,
)


def has_too_much_shell(calls: Sequence[Call]) -> bool:
    """Parsing is the costliest step of a decision, and the partition's other orgs wait for it."""
    if sum([len(reading.arguments) for call in calls for reading in call.readings]) <= _SHELL_BUDGET:
        return False
    sizes = (
        min(len(reading.arguments), _MOST_PARSED)
        for call in calls
        for reading in call.readings
        if canonical_tool(reading.name.rpartition("__")[2]) in ("Bash", "PowerShell")
    )
    return sum(sizes) > _SHELL_BUDGET


def floor_outcome(classification: Classification) -> Outcome:
    floor, why = classification.floor, classification.why
    if floor == "destructive":
        return Outcome(FLOOR, "destructive-floor", "reject", f"destructive floor: {why}", floor=True)
    return Outcome(FLOOR, f"{floor}-guard", "escalate", f"{floor} guard: {why}", floor=True)
