"""Short ways to write a policy and a call."""

import json

from holdgate.engine.policy import Policy, read_policy
from holdgate.schemas.calls import Call, Reading
from holdgate.schemas.verdicts import Agent

AGENT = Agent(org="acme", name="bot")


def rule(verdict, tool="pay", **fields):
    return {"tool": tool, "verdict": verdict, **fields}


def inspector(*rules, name="main", **fields):
    return {"name": name, "rules": list(rules), **fields}


def document(*inspectors, **fields):
    return read_policy(json.dumps({"inspectors": inspectors, **fields}).encode())


def policy(*inspectors, plugins=None):
    return Policy([(7, document(*inspectors))], plugins or {})


def call(arguments="", tool="pay", **fields):
    return Call((Reading(tool, arguments),), **fields)


def verdict(compiled, arguments="", tool="pay", agent=AGENT):
    return compiled.evaluate([call(arguments, tool)], agent).verdict


def asking(evaluation):
    """The call's index, inspector and rule, for everything enforced that said escalate or judge."""
    numbered = enumerate(evaluation.assessments)
    return [(index, said.inspector, said.rule) for index, each in numbered for _, said in each.asks()]
