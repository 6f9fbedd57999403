"""Prometheus metrics. No label ever holds text from a model or an agent."""

from prometheus_client import Counter, Gauge, Histogram

OUTCOMES = Counter("holdgate_outcomes", "Requests ended, by outcome", ["outcome"])
OPEN_HOLDS = Gauge("holdgate_open_holds", "Holds open in a partition that this process owns", ["partition"])
COMMANDS_DROPPED = Counter("holdgate_commands_dropped", "Commands not carried out, by cause", ["cause"])
AUDIT_CURRENT_TO = Gauge(
    "holdgate_audit_current_to_seconds", "ClickHouse has every event before this Unix time"
)
JUDGE_ANSWERS = Counter(
    "holdgate_judge_answers", "The judge's answers, by choice; none is a failure", ["choice"]
)
JUDGE_SECONDS = Histogram("holdgate_judge_seconds", "How long the judge took")
NOTIFICATIONS = Counter(
    "holdgate_notifications", "Deliveries, failed attempts and notifications given up", ["kind", "result"]
)
