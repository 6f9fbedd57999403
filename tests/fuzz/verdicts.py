"""What must hold of any evaluation."""

import re

from holdgate.schemas.calls import Call
from holdgate.schemas.events import EVENTS, Decided, Recorded, Request
from tests.engine.policy.support import AGENT
from tests.fuzz.samples import MARKER

_PROGRAM = re.compile(r"'Bash\.[\w+-]+")
"""A type names the program that runs, which is the one word of a command that an auditor sees."""


def check_evaluation(policy, reading, *, may_name_marker=False):
    evaluation = policy.evaluate([Call((reading,))], AGENT, "/home/dev/shop")
    [assessment] = evaluation.assessments
    assert all(
        outcome.rule != "error" or "raised" not in outcome.summary for _, outcome in assessment.said
    ), "a fault was caught"
    request = Request(
        id="r", at=1, agent=AGENT, source="chat", control_position=0, rulings=evaluation.rulings, digest=b""
    )
    event = Decided(
        at=1,
        request=request,
        outcome="rejected",
        detail=evaluation.reason,
        via="policy",
        not_after=1,
        sealed=b"",
    )
    encoded = EVENTS.encode(Recorded(engine_version="0"), [event])
    assert EVENTS.decode(encoded)[1] == [event]
    said = f"{event!r} {assessment!r}"
    assert may_name_marker or MARKER not in _PROGRAM.sub("", said)
    return evaluation
