"""A compiled policy, and its verdict on the calls of one response."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from holdgate.engine.budget import MICROSECOND, Budget, OverBudgetError
from holdgate.engine.history.org import History
from holdgate.engine.policy.actions import Action, actions_of, classify_action, server_of
from holdgate.engine.policy.assessment import Assessment
from holdgate.engine.policy.errors import within
from holdgate.engine.policy.floors import TOO_COSTLY, TOO_MUCH_SHELL, floor_match, has_too_much_shell
from holdgate.engine.policy.matches import NO_RULE, Match, Step, failure
from holdgate.engine.policy.plugins import PluginFactory, PluginInspector
from holdgate.engine.policy.remembering.earlier import triggers_in_messages
from holdgate.engine.policy.remembering.index import RememberingRules
from holdgate.engine.policy.remembering.recall import Past, Recall
from holdgate.engine.policy.rules import RuleInspector
from holdgate.engine.policy.rulings import MAX_TOOL_NAME, RulingWithTerms, Source, SourcedMatch, rule_on
from holdgate.engine.policy.subjects import Parsed, Subject
from holdgate.engine.tools import Classification, classify_by_name, harness_tool_in
from holdgate.engine.tools.names import SHELLS
from holdgate.schemas.calls import NO_LINKS, Call, Links, Reading
from holdgate.schemas.history import LONGEST_WINDOW_MS
from holdgate.schemas.policy import Mode, OnRefusal, PolicyDocument, Streaming
from holdgate.schemas.verdicts import SEVERITY, Agent, Redaction, Ruling, Verdict

_REMEMBERED = 1024
_NO_REASON = NO_RULE.reason
_NONE_MATCHED: frozenset[tuple[str, str]] = frozenset()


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
    matched: frozenset[tuple[str, str]]
    """Inspector and rule, for each rule or default that took a call, in shadow too."""
    assessments: list[Assessment]
    recall: Recall | None = None
    """How the calls stood against the rules that remember, if the policy has any."""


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
    source: Source
    inspector: RuleInspector | PluginInspector


class _Response(NamedTuple):
    """What the calls of one response share."""

    agent: Agent
    cwd: str
    links: Links
    budget: Budget
    shadow_budget: Budget
    """Inspectors in shadow have their own, so that they change no verdict."""
    recall: Recall | None


class _Weight(NamedTuple):
    """How much of a policy a tool's name is matched against."""

    inspectors: int
    rules: int

    @classmethod
    def of(cls, stages: list[_Stage]) -> "_Weight":
        return cls(len(stages), sum(len(stage.inspector.rule_names) for stage in stages))

    def spend(self, budget: Budget, name: str, bare_names: int = 0) -> None:
        """The rules that a name selects are kept, so a response pays for each name once."""
        cost = MICROSECOND * self.inspectors
        if budget.is_first((name, bare_names)):
            cost += (self.rules + 4 * self.inspectors) * (MICROSECOND + 10 * len(name))
        budget.spend(cost * (1 + bare_names))


class CompiledDocument:
    """A document's settings and inspectors, which any number of policies may share."""

    def __init__(self, document: PolicyDocument, plugins: Mapping[str, PluginFactory]) -> None:
        self.streaming = document.streaming
        self.on_refusal = document.on_refusal
        self.context = document.context
        self.inspectors: list[tuple[str, Mode, RuleInspector | PluginInspector]] = []
        for position, part in enumerate(document.inspectors):
            with within("inspectors", position, "type" if part.type else "rules"):
                inspector = PluginInspector(part, part.type, plugins) if part.type else RuleInspector(part)
            self.inspectors.append((part.name, part.mode, inspector))


class Policy:
    def __init__(
        self,
        layers: Sequence[tuple[int, PolicyDocument | CompiledDocument]],
        plugins: Mapping[str, PluginFactory],
    ) -> None:
        """Layers are (version, document), baselines first. Raises PolicyError if any part cannot compile."""
        self.versions = tuple(version for version, _ in layers)
        compiled = [
            (version, each if isinstance(each, CompiledDocument) else CompiledDocument(each, plugins))
            for version, each in layers
        ]
        self.streaming: Streaming = "buffered"
        self.on_refusal: OnRefusal = "error"
        self.context = False
        for _, document in compiled:  # each comes from the narrowest document that sets it
            self.streaming = document.streaming or self.streaming
            self.on_refusal = document.on_refusal or self.on_refusal
            self.context = self.context if document.context is None else document.context
        parts = [(version, *part) for version, document in compiled for part in document.inspectors]
        self._stages = [
            _Stage(name, mode, Source(position, version, mode == "enforce"), inspector)
            for position, (version, name, mode, inspector) in enumerate(parts)
        ]
        last_version = self.versions[-1] if layers else 0
        self._floors, self._nobody = Source(-1, last_version, True), Source(len(parts), last_version, True)
        self.enforced = not self._stages or any(stage.mode == "enforce" for stage in self._stages)
        self._weight = _Weight.of([stage for stage in self._stages if stage.source.enforced])
        self._shadow_weight = _Weight.of([stage for stage in self._stages if not stage.source.enforced])
        self._by_name: dict[tuple[str, ...], RulingWithTerms] = {}
        """Those that no argument had a part in, and that cost nothing beyond their name."""
        remembering = [
            (rule, source.enforced)
            for _, _, source, inspector in self._stages
            if isinstance(inspector, RuleInspector)
            for rule in inspector.remembering.values()
        ]
        self.remembering = RememberingRules(remembering) if remembering else None
        self.rule_names = [name for stage in self._stages for name in stage.inspector.rule_names]

    def evaluate(
        self,
        calls: Sequence[Call],
        agent: Agent,
        cwd: str = "",
        links: Links = NO_LINKS,
        budget: Budget | None = None,
        past: Past | None = None,
    ) -> Evaluation:
        """Never raises. Among equally severe matches, the earliest inspector gives the reason.

        With no `past`, nothing has happened before.
        """
        response = self._response(agent, cwd, links, budget or Budget(), past)
        recall = response.recall
        actions = [actions_of(call, response.budget) for call in calls]
        if self.versions and has_too_much_shell([action.reading for each in actions for action in each]):
            return self._all_rejected(calls, TOO_MUCH_SHELL)
        rulings: list[Ruling] = []
        assessments, redactions = [], []
        verdict, reason, rank = NO_RULE.verdict, _NO_REASON, (0, -len(self._stages))
        matched, quorum, timeout_ms = _NONE_MATCHED, 1, None
        for call, its_actions in zip(calls, actions, strict=True):
            try:
                ruled, classifications = self._judge(len(rulings), call, its_actions, response)
            except OverBudgetError:
                return self._all_rejected(calls, TOO_COSTLY)
            if ruled.masked is not None:
                redactions.append(Redaction(call=len(rulings), paths=list(ruled.masked)))
                if recall and not ruled.masked:
                    recall.totals.leave_out(len(rulings))
            rulings.append(ruled.ruling)
            assessments.append(
                Assessment(call, cwd, links, its_actions, ruled.said, classifications, response.budget)
            )
            if ruled.rank > rank:
                verdict, reason, rank = ruled.ruling.verdict, ruled.reason, ruled.rank
            matched = matched | ruled.matched if matched else ruled.matched
            if ruled.quorum > quorum:
                quorum = ruled.quorum
            if ruled.timeout_ms:
                timeout_ms = min(timeout_ms or ruled.timeout_ms, ruled.timeout_ms)
        for index in recall.over_limit if recall else ():
            assessments[index].over_limit = True
        return Evaluation(
            verdict, reason, rulings, redactions, quorum, timeout_ms, matched, assessments, recall
        )

    def always_rejects(self, server: str, tool: str, agent: Agent, budget: Budget) -> bool:
        """Whether no call to a server's tool could pass. In doubt one could, and it is judged when it is made."""
        call = Call((Reading(tool, "{}"),), namespace=server)
        action = Action(call.readings[0])
        found = classify_action(call, action, "", NO_LINKS, budget)
        if harness_tool_in(tool) in SHELLS:  # its further names come from its arguments
            found = found._replace(bare=())
        subject = Subject(call, action, found, found.parts[0], agent, {})
        try:
            return any(
                source.enforced
                and isinstance(inspector, RuleInspector)
                and inspector.always_rejects(subject, budget)
                for _, _, source, inspector in self._stages
            )
        except OverBudgetError:
            return False

    def _response(self, agent: Agent, cwd: str, links: Links, budget: Budget, past: Past | None) -> _Response:
        shadow_budget, recall = Budget() if self._shadow_weight.inspectors else budget, None
        if rules := self.remembering:
            past = past or Past(History(), 2 * LONGEST_WINDOW_MS)
            in_messages = triggers_in_messages(rules, past.background, agent)
            recall = Recall(rules, past, agent, (shadow_budget, budget), in_messages)
        return _Response(agent, cwd, links, budget, shadow_budget, recall)

    def _all_rejected(self, calls: Sequence[Call], why: Match) -> Evaluation:
        named = [(call.readings[0].name, call.executed_by) for call in calls]
        rulings = [rule_on((), (self._floors, name, name, why), by).ruling for name, by in named]
        return Evaluation("reject", why.reason, rulings, [], 1, None, _NONE_MATCHED, [])

    def explain(self, call: Call, agent: Agent, past: Past | None = None) -> list[Explanation]:
        """Lists every inspector, even those that a reject would have stopped."""
        try:
            return self._explain(call, self._response(agent, "", NO_LINKS, Budget(), past))
        except OverBudgetError:
            step = Step(TOO_COSTLY.rule, TOO_COSTLY.verdict, True, TOO_COSTLY.reason)
            tool = call.readings[0].name[:MAX_TOOL_NAME]
            return [Explanation(TOO_COSTLY.inspector, "enforce", 0, tool, step.verdict, [step])]

    def _explain(self, call: Call, response: _Response) -> list[Explanation]:
        classifications, subjects = self._subjects(call, actions_of(call, response.budget), response)
        if response.recall:
            response.recall.weigh(0, subjects)
        spare = Budget()
        explanations = []
        for classification in classifications:
            if classification.floor:
                floor = floor_match(classification)
                step = Step(floor.rule, floor.verdict, True, floor.reason)
                explanations.append(
                    Explanation(floor.inspector, "enforce", 0, classification.tool, floor.verdict, [step])
                )
        for name, mode, source, inspector in self._stages:
            for subject in subjects:
                budget = response.budget if source.enforced else response.shadow_budget
                steps = inspector.explain(subject, budget, spare)
                verdicts = [NO_RULE.verdict, *(step.verdict for step in steps if step.taken)]
                verdict = max(verdicts, key=SEVERITY.__getitem__)
                explanations.append(
                    Explanation(name, mode, source.version, subject.part.type[:MAX_TOOL_NAME], verdict, steps)
                )
        return explanations

    def _judge(
        self, index: int, call: Call, actions: list[Action], response: _Response
    ) -> tuple[RulingWithTerms, list[Classification]]:
        """The classifications are left out where the tool's name was enough."""
        action, agent = actions[0], response.agent
        name = action.reading.name
        plain = len(actions) == 1 and action.script is None
        key = (name, call.namespace, call.executed_by, agent.tier, agent.entrance)
        named = classify_by_name(name, server_of(call)) if plain else None
        if named is None:
            classifications, subjects = self._subjects(call, actions, response)
            if response.recall:
                response.recall.weigh(index, subjects, call.executed_by)
            floors = self._floor_matches(actions, classifications)
            return self._rule_on(call, subjects, floors, response), classifications
        self._pay_for_name(call.namespace + name, len(named.bare), response)
        budget, shadow_budget = response.budget, response.shadow_budget
        before = budget.left, shadow_budget.left
        if before[1] > 0 and (known := self._by_name.get(key)):
            return known, []
        parsed: Parsed = {}
        subjects = [Subject(call, action, named, named.parts[0], agent, parsed)]
        remembered = response.recall is not None and response.recall.weigh(index, subjects, call.executed_by)
        ruled = self._rule_on(call, subjects, [], response)
        was_free = (
            not (parsed or remembered) and before == (budget.left, shadow_budget.left) and before[1] > 0
        )
        if was_free and ruled.ruling.rule != "error":
            if len(self._by_name) >= _REMEMBERED:
                self._by_name.clear()
            self._by_name[key] = ruled
        return ruled, []

    def _subjects(
        self, call: Call, actions: list[Action], response: _Response
    ) -> tuple[list[Classification], list[Subject]]:
        classifications, subjects = [], []
        for action in actions:
            classification = classify_action(call, action, response.cwd, response.links, response.budget)
            classifications.append(classification)
            parsed: Parsed = {}
            for part in classification.parts:
                name = call.namespace + action.reading.name + part.type
                self._pay_for_name(name, len(classification.bare), response)
                subjects.append(Subject(call, action, classification, part, response.agent, parsed))
        return classifications, subjects

    def _pay_for_name(self, name: str, bare_names: int, response: _Response) -> None:
        if self._weight.inspectors:
            self._weight.spend(response.budget, name, bare_names)
        if self._shadow_weight.inspectors:
            with suppress(OverBudgetError):  # each inspector in shadow then says so
                self._shadow_weight.spend(response.shadow_budget, name, bare_names)

    def _floor_matches(
        self, actions: list[Action], classifications: list[Classification]
    ) -> list[SourcedMatch]:
        sourced = []
        for action, classification in zip(actions, classifications, strict=True):
            if classification.floor and self.versions:
                parts = classification.parts
                doing = next((part for part in parts if not part.read), parts[0])
                sourced.append((self._floors, action.reading.name, doing.type, floor_match(classification)))
        return sourced

    def _rule_on(
        self, call: Call, subjects: list[Subject], sourced: list[SourcedMatch], response: _Response
    ) -> RulingWithTerms:
        """Adds the inspectors' matches to the floors', until one of them rejects."""
        rejected = bool(sourced) and any(match.verdict == "reject" for *_, match in sourced)
        for name, _, source, inspector in self._stages:
            if rejected:
                break
            budget = response.budget if source.enforced else response.shadow_budget
            for subject in subjects:
                try:
                    budget.spend(0)
                    matches = inspector.inspect(subject, budget)
                except OverBudgetError:
                    if source.enforced:
                        raise
                    sourced.append((source, subject.reading.name, subject.part.type, TOO_COSTLY))
                    break
                except Exception as error:
                    # A fault of our own must refuse the call too. Its text could quote an argument.
                    matches = [failure(name, f"raised {type(error).__name__}")]
                for match in matches:
                    sourced.append((source, subject.reading.name, subject.part.type, match))
                    rejected |= source.enforced and match.verdict == "reject"
        unruled = (self._nobody, subjects[0].reading.name, subjects[0].part.type, NO_RULE)
        return rule_on(tuple(sourced), unruled, call.executed_by)


UNGOVERNED = Policy([], {})
"""Allows every call."""
