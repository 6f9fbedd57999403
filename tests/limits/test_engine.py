"""The limits on policies and holds, at their defaults, and input that is costly to decide."""

import json
import zlib
from hashlib import sha256

import pytest

from holdgate.engine.policy import PolicyError, read_policy
from holdgate.infra.settings import Settings
from holdgate.schemas.calls import Call, Reading
from holdgate.schemas.control import Scope
from holdgate.streams.log.interface import DEFAULT_RECORD_BYTES
from holdgate.streams.projections.fold import Fold
from tests.engine.policy.support import AGENT, inspector, policy, rule
from tests.limits.capped import MIB, capped
from tests.support.engine import BOT, Engine, call


@capped
def test_a_policy_of_1_mib():
    rules = [rule("reject", f"tool{number}", summary="x" * 1990) for number in range(500)]
    text = json.dumps({"inspectors": [inspector(*rules)]}).encode().ljust(MIB)
    assert len(read_policy(text, Settings.max_policy).inspectors[0].rules) == 500
    with pytest.raises(PolicyError, match=f"limit of {MIB}"):
        read_policy(text + b" ", Settings.max_policy)


@capped
def test_yaml_bombs():
    for leaf, level in (("x", "[{}]"), ("[]", "[{}]"), ("{a: 1}", "{{<<: [{}]}}")):
        lines = [f"a{n}: &a{n} " + level.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 20)]
        with pytest.raises(PolicyError, match=f"aliases expand the policy past its limit of {MIB}"):
            read_policy("\n".join([f"a0: &a0 {leaf}", *lines]).encode(), Settings.max_policy)
    with pytest.raises(PolicyError, match="no earlier anchor"):
        read_policy(b"inspectors: &a [*a]", Settings.max_policy)
    with pytest.raises(PolicyError, match="nests more than 64 deep"):
        read_policy(b"- " * (MIB // 2), Settings.max_policy)


@capped
def test_a_count_with_a_huge_exponent():
    for count in ("1e999999999", "1e-999999999"):
        text = f"inspectors: [{{name: a, rules: [{{tool: a, verdict: ask, approvals: {count}}}]}}]"
        with pytest.raises(PolicyError, match=r"approvals: .* integer"):
            read_policy(text.encode(), Settings.max_policy)


@capped
@pytest.mark.long
def test_20_000_holds_and_their_snapshot():
    engine, fold = Engine(), Fold(0)
    fold.state = engine.state

    def ask(org, number, quota=Settings.max_org_holds):
        digest = sha256(f"{org}{number}".encode()).digest()  # real ids and digests do not compress
        agent = BOT.model_copy(update={"org": org})
        fields = {"id": sha256(digest).hexdigest()[:32], "digest": digest, "hold_quota": quota}
        return engine.inspect(call("pay", amount=number), org=org, agent=agent, **fields)

    for org in ("acme", "bolt"):
        engine.set_policy(
            {"inspectors": [inspector(rule("escalate", summary="a person decides"))]}, Scope(org=org)
        )
        assert {ask(org, number).status for number in range(10_000)} == {"pending"}
        assert "limit of 10000 open holds" in ask(org, -1).detail
    assert sum(len(org.holds) for org in engine.state.orgs.values()) == Settings.max_holds == 20_000
    assert "the proxy is at its limit of holds" in ask("acme", -2, quota=0).detail
    fold.note_written(1, engine.events)
    snapshot = fold.snapshot(2)
    assert len(snapshot) < DEFAULT_RECORD_BYTES
    assert len(json.loads(zlib.decompress(snapshot[1:]))["held_at"]) == 20_000


@capped
def test_shell_that_is_slow_to_parse_goes_to_a_person():
    """Parsing each of these in each directory would take minutes."""
    commands = ["a(|" * 5000 + str(number) for number in range(32)]
    reading = Reading("Bash", json.dumps({"commands": commands, "cwd": list("abcd")}))
    evaluation = policy(inspector(default="allow")).evaluate([Call((reading,))], AGENT)
    assert (evaluation.verdict, evaluation.reason) == (
        "escalate",
        "tamper guard: too large to rule out a floor",
    )


@capped
def test_a_comprehension_over_a_long_list_is_unreadable():
    nested = policy(inspector(rule("reject", when="args.a.exists(x, args.a.exists(y, x + y == 1))")))
    assert nested.evaluate([call("pay", a=[0] * 10)], AGENT).verdict == "allow"
    [ruling] = nested.evaluate([call("pay", a=[0] * 100_000)], AGENT).rulings
    assert ruling.verdict == "reject"
    assert "unreadable" in ruling.reason
