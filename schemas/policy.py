"""The policy document. Attribute docstrings become the descriptions in the published JSON Schema."""

import re
from collections.abc import Iterable
from decimal import Decimal
from itertools import product
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StringConstraints,
    WithJsonSchema,
    model_validator,
)

from holdgate.schemas.durations import DAY_MS, parse_duration
from holdgate.schemas.history import AMOUNT_DIGITS, LONGEST_WINDOW_MS
from holdgate.schemas.verdicts import Audience, Entrance, Tier, Verdict

Mode = Literal["enforce", "shadow"]
Streaming = Literal["buffered", "live"]
OnRefusal = Literal["error", "tell-model"]

ASKING: tuple[Verdict, ...] = ("escalate", "judge")
MAX_THRESHOLD_EXPONENT = 1000
MAX_REJOIN_DAYS = 30

_NUMBER = re.compile(r"([+-]?(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++))(?:[eE]([+-]?)([0-9]++))?")
_EXPONENT_DIGITS = 15
_KEY_PARTS = ("agent", "group", "org", "session", "user")


def exact_number(text: str) -> Decimal | None:
    """The number that the text spells in plain or exponent form, if it spells one.

    An exponent too long for Decimal is clamped, which changes no comparison with a valid threshold.
    """
    found = _NUMBER.fullmatch(text)
    if found is None:
        return None
    if len((found[3] or "").lstrip("0")) > _EXPONENT_DIGITS:
        return Decimal(f"{found[1]}e{found[2]}{'9' * _EXPONENT_DIGITS}")
    return Decimal(text)


def _threshold(value: object) -> Decimal:
    number = exact_number(str(value).strip())
    if number is None:
        raise ValueError(
            f"{str(value)[:40]!r} is not a number: write digits with no separators, as in 1000.5"
        )
    if abs(number.adjusted()) > MAX_THRESHOLD_EXPONENT:
        raise ValueError(f"a threshold's exponent must lie within ±{MAX_THRESHOLD_EXPONENT}")
    return number


def _choice(choices: tuple[str, ...], **spellings: str) -> BeforeValidator:
    """Takes one of the choices, or another spelling of one, in any letter case."""
    known = {choice: choice for choice in choices} | spellings

    def choose(value: object) -> str:
        word = str(value).strip().lower()
        if word not in known:
            raise ValueError(f"{str(value)[:40]!r} is not one of {', '.join(known)}")
        return known[word]

    return BeforeValidator(choose)


def _timeout(text: str) -> str:
    if parse_duration(text) == 0:
        raise ValueError("a timeout must be longer than zero")
    return text


def _rejoin(text: str) -> str:
    if not 0 < parse_duration(text) <= MAX_REJOIN_DAYS * DAY_MS:
        raise ValueError(f"'rejoin' must be longer than zero, and at most {MAX_REJOIN_DAYS} days")
    return text


def _window(text: str) -> str:
    if not 0 < parse_duration(text) <= LONGEST_WINDOW_MS:
        raise ValueError("a window must be longer than zero, and at most 31d")
    return text


def _duration(text: str) -> str:
    parse_duration(text)
    return text


def _most(number: Decimal) -> Decimal:
    if number < 0:
        raise ValueError("a limit's max cannot be negative")
    if number.adjusted() >= AMOUNT_DIGITS or int(number.as_tuple().exponent) < -AMOUNT_DIGITS:
        raise ValueError(f"a limit's max may have at most {AMOUNT_DIGITS} digits on each side of the point")
    return number


def _key_part(text: str) -> str:
    word, dot, path = text.partition(".")
    if not (word.lower() == "args" and path if dot else word.lower() in _KEY_PARTS):
        raise ValueError(f"{text[:40]!r} is not one of {', '.join(_KEY_PARTS)} or args.PATH")
    return word.lower() + dot + path


class RepeatError(ValueError):
    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path
        """Of the second use, within the part that holds both."""


def _refuse_repeats(what: str, parts: str, key: str, names: Iterable[str | None]) -> None:
    seen = set()
    for position, name in enumerate(names):
        if name and name in seen:
            raise RepeatError(f"the {what} {name!r} is used more than once", parts, position, key)
        seen.add(name)


Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=256)]
AnyVerdict = Annotated[
    Verdict,
    _choice(get_args(Verdict), deny="reject", ask="escalate"),
    WithJsonSchema({"enum": [*get_args(Verdict), "deny", "ask"]}),
]
AnyTier = Annotated[Tier, _choice(get_args(Tier))]
AnyEntrance = Annotated[Entrance, _choice(get_args(Entrance))]
Threshold = Annotated[Decimal, BeforeValidator(_threshold), WithJsonSchema({"type": ["number", "string"]})]
Window = Annotated[str, AfterValidator(_window)]
Cel = Annotated[str, StringConstraints(min_length=1, max_length=8192)]
Thresholds = Annotated[dict[Name, Threshold], Field(min_length=1)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


class Limit(_Part):
    """Holds when the call would take a total past its max."""

    sum: Name | None = None
    """The argument to add up, named by dotted path. Without it, calls are counted."""
    max: Annotated[Threshold, AfterValidator(_most)]
    """The most that the total may reach."""
    window: Window
    """How far back the total goes, such as 24h. At most 31d."""
    per: Annotated[list[Annotated[Name, AfterValidator(_key_part)]], Field(min_length=1, max_length=8)] = [
        "agent"
    ]
    """Whose total it is: any of agent, group, org, session, user and args.PATH."""

    def key_parts(self) -> tuple[str, ...]:
        """Every total is within one org, so naming the org adds nothing."""
        return tuple(sorted(set(self.per) - {"org"}))


class After(_Part):
    """Holds when such a call came earlier in the conversation."""

    tool: Name
    """A glob over the earlier call's name."""
    when: Cel | None = None
    """A CEL condition on the earlier call."""
    window: Window | None = None
    """How long ago it may have been. Without it, 31d, which is also the most."""


class Rule(_Part):
    """Gives a verdict to the calls that meet all of its conditions."""

    id: Name | None = None
    """Names the rule in the audit. Without it the name is the rule's position, such as #1."""
    tool: Name
    """A glob over the tool's name, in any letter case."""
    arg_gt: Thresholds | None = None
    """Each argument, named by dotted path, must be greater than its number."""
    arg_gte: Thresholds | None = None
    """Each argument must be at least its number."""
    arg_lt: Thresholds | None = None
    """Each argument must be less than its number."""
    arg_lte: Thresholds | None = None
    """Each argument must be at most its number."""
    when: Cel | None = None
    """A CEL condition over args, tool, agent, upstream and model."""
    tiers: Annotated[list[AnyTier], Field(min_length=1)] | None = None
    """Limits the rule to agents of these tiers."""
    sources: Annotated[list[AnyEntrance], Field(min_length=1)] | None = None
    """Limits the rule to calls that come in by these entrances."""
    limit: Limit | None = None
    """The call must take a total past its max."""
    after: After | None = None
    """The call must follow another."""
    verdict: AnyVerdict
    summary: Annotated[str, StringConstraints(max_length=2000)] = ""
    """The reason that the agent, the operator and the audit are given."""
    redact: list[Name] = []
    """The argument paths that a redact rule masks. With none, it removes the call."""
    approvals: int = Field(default=1, ge=1, le=100)
    """How many different people must approve."""
    approvers: Annotated[list[Name], Field(min_length=1, max_length=100)] | None = None
    """Only these people, and members of these groups, may approve. Any operator may deny."""
    timeout: Annotated[str, AfterValidator(_timeout)] | None = None
    """How long the hold lasts, such as 30s or 1h."""
    rejoin: Annotated[str, AfterValidator(_rejoin)] | None = None
    """How long the hold and its response wait with no agent attached, up to 30d. Also the default timeout."""

    @model_validator(mode="after")
    def _settings_fit_the_verdict(self) -> Self:
        if self.redact and self.verdict != "redact":
            raise ValueError(f"'redact' masks nothing under the verdict {self.verdict}: it needs redact")
        if (self.approvals > 1 or self.timeout) and self.verdict not in ASKING:
            raise ValueError(
                f"'approvals' and 'timeout' need the verdict escalate or judge, not {self.verdict}"
            )
        if self.approvers and self.verdict not in ASKING:
            raise ValueError(f"'approvers' needs the verdict escalate or judge, not {self.verdict}")
        if self.rejoin and self.verdict not in ASKING:
            raise ValueError(f"'rejoin' needs the verdict escalate or judge, not {self.verdict}")
        if (self.limit or self.after) and self.verdict == "allow":
            raise ValueError(
                "'limit' and 'after' match whenever in doubt, so they cannot allow: "
                "give this rule the verdict for a call that is past the limit or follows the other"
            )
        if self.id and (self.id == "default" or self.id.startswith("#")):
            raise ValueError("a rule's id may not be 'default' or start with '#'")
        return self

    def audiences(self) -> set[Audience]:
        return set(product(self.tiers or get_args(Tier), self.sources or get_args(Entrance)))

    def limit_identity(self) -> tuple[object, ...] | None:
        """What its total is known by. A count and a sum are never one total, even under one id."""
        if self.limit is None:
            return None
        if self.id:
            return self.id, bool(self.limit.sum)
        return self.tool.casefold(), self.limit.sum, self.limit.key_parts()

    def counted_calls(self) -> tuple[object, ...]:
        """Equal for limits that add up the same thing."""
        conditions = self.arg_gt, self.arg_gte, self.arg_lt, self.arg_lte, self.when, self.after
        return self.tool.casefold(), self.audiences(), self.limit and self.limit.sum, *conditions


class Inspector(_Part):
    """An ordered list of rules, or a plug-in."""

    name: Name
    type: Name | None = None
    """The plug-in to run in place of rules."""
    config: dict[str, Any] = {}
    """The plug-in's settings."""
    mode: Annotated[Mode, _choice(get_args(Mode))] = "enforce"
    """In shadow, the inspector records what it would have done and changes nothing."""
    default: AnyVerdict | None = None
    """The verdict for a call that no rule takes. Without it, such a call is allowed."""
    rules: list[Rule] = []
    """A call takes the first rule that matches it."""

    @model_validator(mode="after")
    def _is_rules_or_a_plugin(self) -> Self:
        if self.type and self.rules:
            raise ValueError("an inspector has either a plug-in 'type' or 'rules', not both")
        if self.config and not self.type:
            raise ValueError("'config' needs a plug-in 'type'")
        _refuse_repeats("rule id", "rules", "id", (rule.id for rule in self.rules))
        return self


class EarlierCall(_Part):
    """A call that was released before a test's own. What it leaves out is as in the test."""

    tool: Name
    arguments: dict[str, Any] | str = {}
    """An object, or raw argument text."""
    ago: Annotated[str, AfterValidator(_duration)] = "0s"
    """How long before the test's call it was, such as 2h."""
    times: int = Field(default=1, ge=1, le=10_000)
    """How many such calls there were."""
    agent: Name | None = None
    source: AnyEntrance | None = None
    group: str | None = None
    session: str | None = None
    user: str | None = None


class PolicyTest(_Part):
    """A call and the verdict that it must get."""

    name: Name | None = None
    tool: Name
    arguments: dict[str, Any] | str = {}
    """An object, or raw argument text."""
    verdict: AnyVerdict
    tier: AnyTier = "api"
    source: AnyEntrance = "proxy"
    agent: Name = "test"
    """The agent's name."""
    group: str = ""
    org: str = ""
    owner: str = ""
    upstream: str = ""
    model: str = ""
    session: str = "test"
    """The conversation's id. Empty is none."""
    user: str = "test"
    """The end user. Empty is none."""
    history: list[EarlierCall] = []
    """The calls before it, for rules with limit or after."""


class PolicyDocument(_Part):
    """A Holdgate inspection policy."""

    schema_url: str | None = Field(default=None, alias="$schema")
    """Where an editor finds this schema."""
    version: Literal[1] = 1
    """The version of the format."""
    streaming: Annotated[Streaming, _choice(get_args(Streaming))] | None = None
    """With live, the proxy forwards a stream's text as it arrives. Where no document says, it is buffered."""
    on_refusal: Annotated[OnRefusal, _choice(get_args(OnRefusal))] | None = None
    """With tell-model, the proxy tells the model of a refusal, and the run goes on. Otherwise it is an error."""
    context: StrictBool | None = None
    """With true, an approval shows the conversation around the call."""
    inspectors: list[Inspector]
    """They run in order, and the most severe verdict stands."""
    tests: list[PolicyTest] = []
    """A write whose tests fail is refused."""

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        _refuse_repeats(
            "inspector name", "inspectors", "name", (inspector.name for inspector in self.inspectors)
        )
        return self

    @model_validator(mode="after")
    def _shared_totals_count_the_same(self) -> Self:
        first: dict[object, tuple[str, Rule]] = {}
        for place, inspector in enumerate(self.inspectors):
            for position, rule in enumerate(inspector.rules, 1):
                if identity := rule.limit_identity():
                    name = f"rule {rule.id or f'#{position}'} of inspector {inspector.name}"
                    other_name, other = first.setdefault(identity, (name, rule))
                    if other.counted_calls() != rule.counted_calls():
                        raise RepeatError(
                            f"the limits of {other_name} and {name} count different calls, "
                            "but would share one total: give each rule an id of its own",
                            "inspectors",
                            place,
                            "rules",
                            position - 1,
                        )
        return self
