"""A compiled policy, and its verdict on the calls of one response."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from holdgate.engine.policy.names import names_of
from holdgate.engine.policy.outcomes import NO_RULE, Outcome, Step, failure
from holdgate.engine.policy.plugins import PluginFactory, PluginInspector
from holdgate.engine.policy.rules import RuleInspector, Subject
from holdgate.schemas.calls import Call, Executor
from holdgate.schemas.policy import ASKING, Mode, PolicyDocument
from holdgate.schemas.verdicts import SEVERITY, Agent, Redaction, Ruling, ShadowRuling, Verdict

MAX_TOOL_NAME = 256


class Evaluation(NamedTuple):
    verdict: Verdict
    reason: str
    """Exactly the deciding rule's summary, when it has one."""
    rulings: list[Ruling]
    """One for each call. They are shared between evaluations: never change one."""
    redactions: list[Redaction]
    """At most one for each call, whatever the verdict. Removing a call outranks masking it."""
    quorum: int
    """1 unless a rule that asked needs more."""
    timeout_ms: int | None
    asking: list[tuple[int, str, str]]
    """Call index, inspector and rule, for each enforced rule or default that said escalate or judge."""
    matched: set[tuple[str, str]]
    """Inspector and rule, for each rule or default that took a call, in shadow too."""


class Explanation(NamedTuple):
    """How one inspector treats one reading of a call."""

    inspector: str
    mode: Mode
    policy_version: int
    tool: str
    verdict: Verdict
    steps: list[Step]


class _Stage(NamedTuple):
    name: str
    mode: Mode
    version: int
    inspector: RuleInspector | PluginInspector


class _Judged(NamedTuple):
    ruling: Ruling
    outcome: Outcome
    position: int
    """Of the inspector that decided."""
    enforced: list[Outcome]


class Policy:
    def __init__(
        self, layers: Sequence[tuple[int, PolicyDocument]], plugins: Mapping[str, PluginFactory]
    ) -> None:
        """Layers are (version, document), baselines first. Raises PolicyError if any part cannot compile."""
        self.versions = tuple(version for version, _ in layers)
        self._stages = [
            _Stage(
                part.name,
                part.mode,
                version,
                PluginInspector(part, part.type, plugins) if part.type else RuleInspector(part),
            )
            for version, document in layers
            for part in document.inspectors
        ]
        self._last_version = self.versions[-1] if layers else 0
        self.enforced = not self._stages or any(stage.mode == "enforce" for stage in self._stages)
        self.rule_names = [name for stage in self._stages for name in stage.inspector.rule_names]

    def evaluate(self, calls: Sequence[Call], agent: Agent) -> Evaluation:
        """Never raises. Among equally severe outcomes, the earliest inspector gives the reason."""
        rulings = []
        redactions = []
        asking: dict[tuple[int, str, str], None] = {}
        matched: set[tuple[str, str]] = set()
        deciding, deciding_rank = NO_RULE, (0, -len(self._stages))
        quorum = 1
        timeouts = []
        for index, call in enumerate(calls):
            ruling, outcome, position, enforced = self._judge(call, agent, matched)
            rulings.append(ruling)
            if (rank := (SEVERITY[outcome.verdict], -position)) > deciding_rank:
                deciding, deciding_rank = outcome, rank
            masks = []
            for outcome in enforced:
                if outcome.verdict in ASKING:
                    asking[index, outcome.inspector, outcome.rule] = None
                    quorum = max(quorum, outcome.quorum)
                    if outcome.timeout_ms:
                        timeouts.append(outcome.timeout_ms)
                elif outcome.verdict == "redact":
                    masks.append(outcome.redact)
            if masks:
                paths = dict.fromkeys(path for mask in masks for path in mask) if all(masks) else {}
                redactions.append(Redaction(call=index, paths=list(paths)))
        timeout_ms = min(timeouts) if timeouts else None
        return Evaluation(
            deciding.verdict, deciding.reason, rulings, redactions, quorum, timeout_ms, list(asking), matched
        )

    def explain(self, call: Call, agent: Agent) -> list[Explanation]:
        """Lists every inspector, even those that a reject would have stopped."""
        explanations = []
        for name, mode, version, inspector in self._stages:
            for reading in call.readings:
                steps = inspector.explain(Subject(reading, names_of(call, reading), agent))
                verdicts = [NO_RULE.verdict, *(step.verdict for step in steps if step.taken)]
                verdict = max(verdicts, key=SEVERITY.__getitem__)
                explanations.append(
                    Explanation(name, mode, version, reading.name[:MAX_TOOL_NAME], verdict, steps)
                )
        return explanations

    def _judge(self, call: Call, agent: Agent, matched: set[tuple[str, str]]) -> _Judged:
        subjects = [Subject(reading, names_of(call, reading), agent) for reading in call.readings]
        enforced = []
        shadow: tuple[Outcome, ...] = ()
        best, severity, decider = NO_RULE, -1, len(self._stages)
        tool, version = call.readings[0].name, self._last_version
        for position, stage in enumerate(self._stages):
            said = []
            for subject in subjects:
                for outcome in _inspect(stage, subject):
                    matched.add((outcome.inspector, outcome.rule))
                    said.append(outcome)
                    if stage.mode == "enforce" and SEVERITY[outcome.verdict] > severity:
                        best, severity, decider = outcome, SEVERITY[outcome.verdict], position
                        tool, version = subject.reading.name, stage.version
            if stage.mode == "enforce":
                enforced += said
                if best.verdict == "reject":
                    break
            elif said:
                shadow += (max(said, key=lambda outcome: SEVERITY[outcome.verdict]),)
        ruling = _ruling(tool[:MAX_TOOL_NAME], call.executed_by, best, version, shadow)
        return _Judged(ruling, best, decider, enforced)


def _inspect(stage: _Stage, subject: Subject) -> list[Outcome]:
    try:
        return stage.inspector.inspect(subject)
    except Exception as error:
        # A fault of our own must refuse the call too. Its text could quote an argument.
        return [failure(stage.name, f"raised {type(error).__name__}")]


@lru_cache(maxsize=8192)
def _ruling(
    tool: str, executed_by: Executor, outcome: Outcome, version: int, shadow: tuple[Outcome, ...]
) -> Ruling:
    doubt = f" (unreadable: {', '.join(outcome.unreadable)})" if outcome.unreadable else ""
    return Ruling(
        tool=tool,
        type=tool,
        executed_by=executed_by,
        verdict=outcome.verdict,
        inspector=outcome.inspector,
        rule=outcome.rule,
        reason=outcome.reason + doubt,
        policy_version=version,
        shadow=[
            ShadowRuling(inspector=said.inspector, rule=said.rule, verdict=said.verdict) for said in shadow
        ],
    )
