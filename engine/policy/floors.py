"""What holds for every governed agent, before any rule and whatever the rules say."""

from holdgate.engine.policy.outcomes import Outcome
from holdgate.engine.tools import Classification

FLOOR = "holdgate"
"""The inspector that the audit names for a floor."""


def floor_outcome(classification: Classification) -> Outcome:
    floor, why = classification.floor, classification.why
    if floor == "destructive":
        return Outcome(FLOOR, "destructive-floor", "reject", f"destructive floor: {why}", floor=True)
    return Outcome(FLOOR, f"{floor}-guard", "escalate", f"{floor} guard: {why}", floor=True)
