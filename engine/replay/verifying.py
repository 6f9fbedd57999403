"""Deriving each recorded verdict again, under the policy of its time."""

from collections.abc import Sequence

from holdgate.engine.context import Context
from holdgate.engine.history.histories import Histories
from holdgate.engine.policy import UNGOVERNED, Past
from holdgate.engine.replay.corrections import is_correction
from holdgate.engine.replay.past_policies import PastPolicies
from holdgate.engine.replay.plan import Plan
from holdgate.engine.replay.report import Verification
from holdgate.engine.replay.tally import ChangeTable, Tally, rule_of
from holdgate.schemas.events import Decided, Event, Held
from holdgate.schemas.findings import Findings
from holdgate.schemas.history import NEEDED_FOR_MS
from holdgate.schemas.verdicts import Ruling


class Verifier(Tally):
    def __init__(self, plan: Plan, context: Context, policies: PastPolicies) -> None:
        super().__init__(plan, context)
        self._policies = policies
        self._histories = Histories(context.unseal)
        self._mismatches = self._corrected = 0
        self._changes, self._corrections = ChangeTable(plan, _source), ChangeTable(plan, _source)

    def report(self) -> Verification:
        return Verification(
            calls=self.calls,
            mismatches=self._mismatches,
            corrected=self._corrected,
            corrections=self._corrections.rows(),
            unreadable=self._unreadable,
            changes=self._changes.rows(),
            unlisted=self._changes.unlisted,
        )

    def look_back_ms(self, events: Sequence[Event]) -> int:
        for event in events:
            if (
                isinstance(event, (Decided, Held))
                and event.request.rulings
                and self._plan.covers(event.request)
            ):
                policy = self._policies.in_force(event.request.agent, event.request.control_position)
                if policy and policy.remembering:
                    return NEEDED_FOR_MS
        return 0

    def start_warming(self) -> None:
        self._histories = Histories(self._unseal)

    def warm(self, events: Sequence[Event]) -> None:
        for event in events:
            self._remember(event)

    def _remember(self, event: Event) -> None:
        self._histories.take(event)

    def _judge(self, event: Decided | Held, findings: Findings) -> None:
        request = event.request
        policy = self._policies.in_force(request.agent, request.control_position) or UNGOVERNED
        past = Past(self._histories.of(request.agent.org), request.at, findings.background)
        evaluation = policy.evaluate(findings.calls, request.asker(), findings.cwd, findings.links, past=past)
        derived = evaluation.rulings
        if len(derived) != len(request.rulings):
            self._mismatches += len(request.rulings)
            self._changes.unlisted += len(request.rulings)
            return
        for index, (call, before, after) in enumerate(
            zip(findings.calls, request.rulings, derived, strict=True)
        ):
            if _substance(before) == _substance(after):
                continue
            assessment = evaluation.assessments[index] if evaluation.assessments else None
            if is_correction(self._engine_version, call, assessment, before, after):
                self._corrected += 1
                self._corrections.add(request, call, before, after)
            else:
                self._mismatches += 1
                self._changes.add(request, call, before, after)


def _source(ruling: Ruling) -> str:
    return f"{rule_of(ruling)} (version {ruling.policy_version})"


def _substance(ruling: Ruling) -> tuple[object, ...]:
    """Not the reason, which a later release may word differently."""
    return ruling.tool, ruling.verdict, ruling.inspector, ruling.rule, ruling.policy_version
