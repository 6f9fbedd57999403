"""Whether every role of a cluster could read a policy."""

from holdgate.engine.policy import load_policy
from holdgate.engine.policy.conditions import needs_generation_2
from holdgate.schemas.generations import GENERATION, require_generation
from holdgate.schemas.policy_vocabulary import check_vocabulary


def check_generation(document: str, generation: int) -> None:
    """Raises UpgradeNeededError where a stored document uses anything that is newer."""
    if generation < GENERATION:
        check_vocabulary(document, generation)
        for inspector in load_policy(document).inspectors:
            for rule in inspector.rules:
                check_condition(rule.when or "", generation)


def check_condition(source: str, generation: int) -> None:
    if generation < 2 and source and needs_generation_2(source):
        require_generation(generation, 2, "a condition on `upstream` or `model`")
