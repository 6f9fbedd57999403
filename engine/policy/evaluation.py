"""A compiled policy, and its verdict on the calls of one response."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from holdgate.engine.policy.assessment import Assessment
from holdgate.engine.policy.conditions import Facts
from holdgate.engine.policy.floors import TOO_MUCH_SHELL, floor_outcome, has_too_much_shell
from holdgate.engine.policy.outcomes import NO_RULE, Outcome, Step, failure
from holdgate.engine.policy.plugins import PluginFactory, PluginInspector
from holdgate.engine.policy.rules import RuleInspector, Subject
from holdgate.engine.tools import Classification, classify, part_by_name
from holdgate.schemas.calls import Call, Executor
from holdgate.schemas.policy import ASKING, Mode, PolicyDocument
from holdgate.schemas.verdicts import SEVERITY, Agent, Redaction, Ruling, ShadowRuling, Verdict

MAX_TOOL_NAME = 256
_REMEMBERED = 1024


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
    assessments: list[Assessment]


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
    assessment: Assessment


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
        self._has_plugins = any(isinstance(stage.inspector, PluginInspector) for stage in self._stages)
        self._by_name: dict[tuple[str, str, str, str], tuple[_Judged, set[tuple[str, str]]]] = {}
        """Rulings that no argument had a part in, with the rules that they matched."""
        self.rule_names = [name for stage in self._stages for name in stage.inspector.rule_names]

    def evaluate(self, calls: Sequence[Call], agent: Agent, cwd: str = "") -> Evaluation:
        """Never raises. Among equally severe outcomes, the earliest inspector gives the reason."""
        if (
            (len(calls) > 1 or (calls and len(calls[0].readings) > 1))
            and self.versions
            and has_too_much_shell(calls)
        ):
            return self._all_rejected(calls, TOO_MUCH_SHELL)
        rulings = []
        assessments = []
        redactions = []
        asking: dict[tuple[int, str, str], None] = {}
        matched: set[tuple[str, str]] = set()
        deciding, deciding_rank = NO_RULE, (0, -len(self._stages))
        quorum = 1
        timeouts = []
        for index, call in enumerate(calls):
            ruling, outcome, position, assessment = self._judge(call, agent, cwd, matched)
            assessments.append(assessment)
            rulings.append(ruling)
            if (rank := (SEVERITY[outcome.verdict], -position)) > deciding_rank:
                deciding, deciding_rank = outcome, rank
            masks = []
            for _, outcome in assessment.said:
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
            deciding.verdict,
            deciding.reason,
            rulings,
            redactions,
            quorum,
            timeout_ms,
            list(asking),
            matched,
            assessments,
        )

    def _all_rejected(self, calls: Sequence[Call], why: Outcome) -> Evaluation:
        named = [(call.readings[0].name[:MAX_TOOL_NAME], call.executed_by) for call in calls]
        rulings = [
            _ruling(name, name, executed_by, why, self._last_version, ()) for name, executed_by in named
        ]
        return Evaluation("reject", why.reason, rulings, [], 1, None, [], set(), [])

    def explain(self, call: Call, agent: Agent) -> list[Explanation]:
        """Lists every inspector, even those that a reject would have stopped."""
        classifications, subjects = _subjects(call, agent, "")
        explanations = []
        for classification in classifications:
            if classification.floor:
                floor = floor_outcome(classification)
                step = Step(floor.rule, floor.verdict, True, floor.reason)
                explanations.append(
                    Explanation(floor.inspector, "enforce", 0, classification.tool, floor.verdict, [step])
                )
        for name, mode, version, inspector in self._stages:
            for subject in subjects:
                steps = inspector.explain(subject)
                verdicts = [NO_RULE.verdict, *(step.verdict for step in steps if step.taken)]
                verdict = max(verdicts, key=SEVERITY.__getitem__)
                explanations.append(
                    Explanation(name, mode, version, subject.part.type[:MAX_TOOL_NAME], verdict, steps)
                )
        return explanations

    def _judge(self, call: Call, agent: Agent, cwd: str, matched: set[tuple[str, str]]) -> _Judged:
        name = call.readings[0].name
        key = (name, call.namespace, call.executed_by, agent.tier)
        if len(call.readings) == 1 and (known := self._by_name.get(key)):
            (ruling, outcome, position, earlier), rules = known
            matched |= rules
            return _Judged(ruling, outcome, position, Assessment(call, cwd, earlier.said, []))
        part = part_by_name(name, call.namespace) if len(call.readings) == 1 else None
        if part is None:
            return self._judge_parts(call, cwd, *_subjects(call, agent, cwd), matched)
        parsed: list[Facts] = []
        rules = set()
        judged = self._judge_parts(
            call, cwd, [], [Subject(call, call.readings[0], part, agent, parsed)], rules
        )
        matched |= rules
        if not (parsed or self._has_plugins or judged.outcome.rule == "error"):
            if len(self._by_name) >= _REMEMBERED:
                self._by_name.clear()
            without_call = Assessment(Call(()), "", judged.assessment.said, [])
            self._by_name[key] = (judged._replace(assessment=without_call), rules)
        return judged

    def _judge_parts(
        self,
        call: Call,
        cwd: str,
        classifications: list[Classification],
        subjects: list[Subject],
        matched: set[tuple[str, str]],
    ) -> _Judged:
        enforced: list[tuple[str, Outcome]] = []
        shadow: tuple[Outcome, ...] = ()
        best, severity, decider = NO_RULE, -1, len(self._stages)
        tool, tool_type, version = call.readings[0].name, subjects[0].part.type, self._last_version
        for reading, classification in zip(call.readings, classifications, strict=False):
            if classification.floor and self.versions:
                outcome = floor_outcome(classification)
                doing = next(
                    (part for part in classification.parts if not part.read), classification.parts[0]
                )
                enforced.append((doing.type, outcome))
                if SEVERITY[outcome.verdict] > severity:
                    best, severity, decider = outcome, SEVERITY[outcome.verdict], -1
                    tool, tool_type = reading.name, doing.type
        for position, stage in enumerate(self._stages):
            if best.verdict == "reject":
                break
            watched = []
            for subject in subjects:
                for outcome in _inspect(stage, subject):
                    matched.add((outcome.inspector, outcome.rule))
                    if stage.mode != "enforce":
                        watched.append(outcome)
                        continue
                    enforced.append((subject.part.type, outcome))
                    if SEVERITY[outcome.verdict] > severity:
                        best, severity, decider = outcome, SEVERITY[outcome.verdict], position
                        tool, tool_type, version = subject.reading.name, subject.part.type, stage.version
            if watched:
                shadow += (max(watched, key=lambda outcome: SEVERITY[outcome.verdict]),)
        ruling = _ruling(
            tool[:MAX_TOOL_NAME], tool_type[:MAX_TOOL_NAME], call.executed_by, best, version, shadow
        )
        return _Judged(ruling, best, decider, Assessment(call, cwd, enforced, classifications))


def _subjects(call: Call, agent: Agent, cwd: str) -> tuple[list[Classification], list[Subject]]:
    classifications, subjects = [], []
    for reading in call.readings:
        classification = classify(reading, cwd, call.namespace)
        classifications.append(classification)
        variants: list[Facts] = []
        for part in classification.parts:
            subjects.append(Subject(call, reading, part, agent, variants))
    return classifications, subjects


def _inspect(stage: _Stage, subject: Subject) -> list[Outcome]:
    try:
        return stage.inspector.inspect(subject)
    except Exception as error:
        # A fault of our own must refuse the call too. Its text could quote an argument.
        return [failure(stage.name, f"raised {type(error).__name__}")]


@lru_cache(maxsize=8192)
def _ruling(
    tool: str,
    tool_type: str,
    executed_by: Executor,
    outcome: Outcome,
    version: int,
    shadow: tuple[Outcome, ...],
) -> Ruling:
    doubt = f" (unreadable: {', '.join(outcome.unreadable)})" if outcome.unreadable else ""
    return Ruling(
        tool=tool,
        type=tool_type,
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
