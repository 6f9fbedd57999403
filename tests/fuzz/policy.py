"""The policy reader, the stored form, and evaluation. An input is a policy, a NUL, then argument text."""

from pathlib import Path

from holdgate.engine.policy import Policy, PolicyError, check_policy, dump_policy, load_policy, read_policy
from holdgate.schemas.calls import Reading
from tests.fuzz.samples import ARGUMENTS, MARKER
from tests.fuzz.verdicts import check_evaluation

WORDS = [
    *(
        "&a ",
        "*a",
        "<<: ",
        "? ",
        "|\n",
        ">-\n",
        "---\n",
        "%YAML 1.1\n",
        "%TAG ! x\n",
        "!!str ",
        "\t",
        "~",
        "\ufeff",
    ),
    *(
        "1e999999999",
        "-0",
        "0.0",
        "1e0",
        "1e-99999999999999999999",
        "9" * 30,
        "NaN",
        "true",
        "null",
        "{}",
        "[]",
    ),
    *(
        "\\ud800",
        "\\0",
        "\\U00110000",
        "\x85",
        "\u2028",
        "\u00b2",
        "[a-",
        "[!",
        "args.",
        "agent.",
        ".all(x, ",
        "has(",
    ),
    *(
        "arg_lt: ",
        "when: ",
        "timeout: ",
        "approvals: ",
        "version: ",
        "config: ",
        "type: ",
        "redact: ",
        "tiers: ",
    ),
]
_RULES = (
    "{tool: pay, arg_gt: {amount: 1e3, cards.0.card: -1}, verdict: ask, timeout: 1h, approvals: 2}",
    "{tool: 'p[a-c]*', verdict: redact, redact: payee.card, summary: \"\\u00e9\", tiers: api}",
    "{tool: '*', when: 'args.amount * 2 > 1.5 && int(args.payee.card) > 0', verdict: deny}",
    "&a {tool: pay, when: \"args.cards.exists(c, c.card == 1) || tool.matches('^p')\", verdict: judge}, *a",
)


def seeds():
    policies = [
        (Path(__file__).parents[2] / "docs" / "examples" / "support.yaml").read_text(),
        *(f"inspectors:\n- name: a\n  rules: [{rule}]\n" for rule in _RULES),
        '{"version": 1, "inspectors": [{"name": "a", "type": "t", "config": {"n": [1.0, 2, null]}}]}',
        "inspectors: []\ntests:\n- {tool: pay, args: {a: 1.50, b: [true]}, expect: allow}",
    ]
    return [f"{text}\0{ARGUMENTS}".encode() for text in policies]


def check(data):
    text, _, arguments = data.rpartition(b"\0")
    try:
        document = read_policy(text)
    except PolicyError as error:
        assert str(error).encode()
        return
    stored = dump_policy(document)
    assert load_policy(stored) == document
    assert read_policy(stored.encode()) == document
    try:
        check_policy(document, {})
    except PolicyError as error:
        assert str(error).encode()
        return
    reading = Reading("pay", arguments.decode(errors="replace"))
    check_evaluation(Policy([(1, document)], {}), reading, may_name_marker=MARKER in stored)
