"""What a candidate policy would have made of recorded requests, among today's other policies."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import lru_cache
from typing import NamedTuple

from holdgate.engine.context import Context
from holdgate.engine.policy import UNGOVERNED, Evaluation, Policy, load_policy
from holdgate.engine.policy.scopes import PolicyVersion
from holdgate.engine.policybook import PolicyBook
from holdgate.engine.replay.judged import JudgeReplay
from holdgate.engine.replay.plan import Plan
from holdgate.engine.replay.report import Comparison, Day, Example
from holdgate.engine.replay.supposed_history import SupposedHistory, look_back_ms
from holdgate.engine.replay.tally import MOST_ROWS, Tally, example_of
from holdgate.schemas.control import Authorship, PolicyWritten
from holdgate.schemas.durations import DAY_MS
from holdgate.schemas.events import Decided, Ended, Event, Held, Remembered, Request
from holdgate.schemas.findings import Findings, unpack_findings
from holdgate.schemas.policy import ASKING
from holdgate.schemas.verdicts import SEVERITY, Ruling, Verdict

_MOST_DENIED_EXAMPLES = 20
RELEASING = ("allow", "redact")
_PEOPLE = ("operator", "harness")


class Before(NamedTuple):
    """What the candidate's evaluation of a request is compared with."""

    rulings: Sequence[Ruling]
    quorum: int


class Comparer(Tally):
    def __init__(self, plan: Plan, context: Context, candidate: PolicyWritten) -> None:
        super().__init__(plan, context)
        today, plugins = context.policies.directory, context.policies.plugins
        self._scope = candidate.scope
        self._version = today.position + 1
        policies = dict(today.policies)
        for version, change in enumerate([candidate, *plan.others], self._version):
            policies[change.scope] = PolicyVersion(version, change, Authorship(at=0, by=""))
            if change.document is None:
                del policies[change.scope]
        supposed = replace(today, position=self._version + len(plan.others), policies=policies)
        self._policies = PolicyBook(supposed, plugins)
        self._history = SupposedHistory()
        self._look_back_ms = look_back_ms(
            each.written.document or ""
            for scope, each in policies.items()
            if not plan.org or scope.org in ("", plan.org)
        )
        layers = [(self._version, load_policy(candidate.document))] if candidate.document else []
        self._rule_names = Policy(layers, plugins).rule_names
        self._matched: set[tuple[str, str]] = set()
        self._unsets = not layers
        self._obstacle = lru_cache(4096)(self._find_obstacle)
        self._shut_out: Counter[str] = Counter()
        self._transitions: Counter[tuple[Verdict, Verdict]] = Counter()
        self._asked: dict[int, list[int]] = {}
        """For each day with traffic: responses that asked for a person, before and after."""
        self._now_released: dict[tuple[str, str], dict[int, Example]] = {}
        """The calls that asked, for each hold that is still open and would no longer be one."""
        self.judge_replay = JudgeReplay(today)
        self._if_cleared: dict[tuple[str, str], dict[int, Example]] = {}
        """The same, for each that the judge might clear."""
        self._granted = self._quorum_lowered = self._with_fewer_people = self._denied_now_allowed = 0
        self._denied_examples: list[Example] = []

    def report(self) -> Comparison:
        days = [
            Day(day=date(1970, 1, 1) + timedelta(day), before=before, after=after)
            for day, (before, after) in sorted(self._asked.items())
        ]
        span = max(self._asked, default=0) - min(self._asked, default=0) + 1
        transitions = self._transitions.most_common()
        return Comparison(
            scope=str(self._scope),
            calls=self.calls,
            unreadable=self._unreadable,
            changed=self._transitions.total(),
            transitions={f"{before}->{after}": calls for (before, after), calls in transitions},
            loosened=sum(calls for (old, new), calls in transitions if SEVERITY[new] < SEVERITY[old])
            + self._with_fewer_people,
            denied_now_allowed=self._denied_now_allowed,
            denied_examples=self._denied_examples,
            changes=self._changes.rows(),
            unlisted=self._changes.unlisted,
            approvals_a_day_before=round(sum(day.before for day in days) / span, 2),
            approvals_a_day_after=round(sum(day.after for day in days) / span, 2),
            days=days,
            granted=self._granted,
            quorum_lowered=self._quorum_lowered,
            judge=self.judge_replay.counts,
            never_matched=[
                "/".join(rule) for rule in dict.fromkeys(self._rule_names) if rule not in self._matched
            ],
            shut_out=dict(self._shut_out.most_common(MOST_ROWS)),
        )

    def look_back_ms(self, events: Sequence[Event]) -> int:
        return self._look_back_ms

    def start_warming(self) -> None:
        self._history = SupposedHistory()

    def warm(self, events: Sequence[Event]) -> None:
        for event in events:
            self._remember(event)

    def _remember(self, event: Event) -> None:
        """An org's totals also take in the calls that the replay does not cover."""
        if not self._look_back_ms:
            return
        if isinstance(event, Ended):
            self._history.ended(event)
        elif isinstance(event, (Decided, Held, Remembered)):
            request = event.request
            agent, is_judged = request.agent, request.rulings and self._plan.covers(request)
            if is_judged or self._plan.org not in ("", agent.org):
                return
            policy = self._policies.in_force(agent)
            if (
                policy
                and policy.remembering
                and (packed := self._unseal(agent.org, request.id, event.sealed))
            ):
                self._history.as_it_went(event, self._evaluate(policy, request, unpack_findings(packed)))

    def _evaluate(self, policy: Policy, request: Request, findings: Findings) -> Evaluation:
        past = self._history.before(request, findings) if policy.remembering else None
        return policy.evaluate(findings.calls, request.asker(), findings.cwd, findings.links, past=past)

    def _evaluate_covered(self, policy: Policy, request: Request, findings: Findings) -> Evaluation:
        """For a subclass that may know the answer already."""
        return self._evaluate(policy, request, findings)

    def _judge(self, event: Decided | Held, findings: Findings) -> None:
        request = event.request
        agent = request.agent
        policy = self._policies.in_force(agent)
        evaluation = self._evaluate_covered(policy or UNGOVERNED, request, findings)
        if evaluation.recall:
            self._history.as_decided(event, evaluation)
        applies = policy is not None and self._version in policy.versions
        if applies:
            self._matched |= evaluation.matched
        elif not self._unsets:
            self._shut_out[self._obstacle(agent.org, agent.group, agent.name)] += len(findings.calls)
        self._compare(event, findings, evaluation, applies or self._unsets)

    def _compare(
        self, event: Decided | Held, findings: Findings, evaluation: Evaluation, applies: bool
    ) -> None:
        """`applies` says that no lock or narrower policy keeps the candidate from this agent."""
        request = event.request
        agent = request.agent
        rulings, quorum = self._before(event)
        needs_fewer = evaluation.verdict in ASKING and evaluation.quorum < quorum
        self._quorum_lowered += needs_fewer
        for call, before, after in zip(findings.calls, rulings, evaluation.rulings, strict=True):
            if needs_fewer and before.verdict in ASKING:  # a milder verdict is counted as one
                self._with_fewer_people += SEVERITY[after.verdict] >= SEVERITY[before.verdict]
            if before.verdict != after.verdict:
                self._transitions[before.verdict, after.verdict] += 1
                self._changes.add(request, call, before, after)
        self._count_approvals(event, evaluation)
        if type(event) is Held and evaluation.verdict != "reject":
            waiting = self._now_released if evaluation.verdict in RELEASING else self._if_cleared
            waiting[agent.org, request.id] = {
                index: example_of(request, findings.calls[index], before, evaluation.rulings[index])
                for index, before in enumerate(request.rulings)
                if before.verdict in ASKING
            }

    def _before(self, event: Decided | Held) -> Before:
        return Before(event.request.rulings, event.terms.quorum if type(event) is Held else 1)

    def _was_cleared_before(self, event: Ended) -> bool:
        return event.via == "judge"

    def _count_approvals(self, event: Decided | Held, evaluation: Evaluation) -> None:
        asked = self._asked.setdefault(event.request.at // DAY_MS, [0, 0])
        over_limit = evaluation.recall is not None and evaluation.recall.over_limit
        if type(event) is Decided and (event.pass_uses or (event.grant_uses and not over_limit)):
            self._granted += 1
            return
        worst: Verdict = "allow"
        for ruling in self._before(event).rulings:
            if SEVERITY[ruling.verdict] > SEVERITY[worst]:
                worst = ruling.verdict
        asked[0] += worst in ASKING
        asked[1] += evaluation.verdict in ASKING
        if type(event) is Held:
            self.judge_replay.held(event, evaluation)

    def _ended(self, event: Ended) -> None:
        request = event.request
        place = (request.agent.org, request.id)
        examples, if_cleared = self._now_released.pop(place, {}), self._if_cleared.pop(place, {})
        asked = self._asked.get(request.at // DAY_MS) if self._plan.covers(request) else None
        if asked and self._was_cleared_before(event):
            asked[0] -= 1
        if (
            self.judge_replay.ended(event)
            and asked
            and self._policies.directory.judge_mode(place[0]) == "decide"
        ):
            asked[1] -= 1
            examples = if_cleared
        if event.outcome == "denied" and event.via in _PEOPLE:
            denied = [each for index, each in examples.items() if index not in event.approved_calls()]
            self._denied_now_allowed += len(denied)
            room = _MOST_DENIED_EXAMPLES - len(self._denied_examples) if self._plan.org else 0
            for example in denied[:room]:
                example.denied_by = event.decided_by
                self._denied_examples.append(example)

    def _find_obstacle(self, org: str, group: str, agent: str) -> str:
        winner = self._policies.directory.layers(org, group, agent)[-1]
        kind = "lock" if winner.written.lock else "policy"
        return f"the {kind} of {winner.written.scope} (version {winner.version})"
