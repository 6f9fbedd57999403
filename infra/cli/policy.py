"""`holdgate policy`."""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from holdgate.infra.cli.client import LOCAL, Client
from holdgate.infra.cli.limits import standing_line
from holdgate.infra.cli.output import print_json, print_table, read_input, say, short_time
from holdgate.infra.cli.parameters import IfMatch, Tier
from holdgate.infra.errors import UserError
from holdgate.schemas.starters import StarterName, starter_text
from holdgate.schemas.text import visible

app = App(name="policy", help="Write, read and try policies.", default_parameter=Parameter(negative=""))
llm = App(name="llm", help="Policy for model traffic.")
app.command(llm)

PolicyFile = Annotated[Path, Parameter(allow_leading_hyphen=True, help="JSON or YAML. - is standard input.")]

LARGEST_FILE = 16 << 20
"""The server has the real limit. This one only keeps a wrong path from being read whole."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ScopeFlags:
    org: str | None = None
    """With no scope flag, the scope is the platform."""
    group: str | None = None
    """One group of the org's agents."""
    agent: str | None = None
    """One agent, by its key's name."""

    def query(self) -> dict[str, Any]:
        if "" in asdict(self).values():  # an unset shell variable must not widen the scope
            raise UserError("--org, --group and --agent cannot be empty")
        return asdict(self)


PLATFORM = ScopeFlags()


def _heading(stored: dict[str, Any]) -> str:
    marks = "".join(
        f", {mark}" for mark, flag in (("locked", "lock"), ("baseline", "baseline")) if stored[flag]
    )
    return f"{stored['scope']}: version {stored['version']}{marks}"


def _report_written(client: Client, stored: dict[str, Any]) -> None:
    if client.printed(stored):
        return
    if not stored.get("changed", True):  # the first release's API does not say
        say(f"Unchanged: llm.inspection for {_heading(stored)}. Nothing was written.")
    else:
        say(f"{'Wrote' if stored['text'] else 'Unset'} llm.inspection for {_heading(stored)}.")
        for note in stored.get("notes", ()):
            say(visible(note))
        for warning in stored.get("warnings", ()):
            print(f"holdgate: warning: {visible(warning)}", file=sys.stderr)


@llm.command
def inspection(
    *,
    file: PolicyFile,
    scope: ScopeFlags = PLATFORM,
    lock: bool = False,
    baseline: bool = False,
    if_match: IfMatch = None,
    client: Client = LOCAL,
) -> None:
    """Write a scope's policy.

    Parameters
    ----------
    lock
        No narrower scope can override it.
    baseline
        Its inspectors run first for everyone below, who can add their own.
    """
    content = read_input(file, LARGEST_FILE)
    _report_written(
        client,
        client.call("PUT", "/policy", content, if_match, lock=lock, baseline=baseline, **scope.query()),
    )


@app.command
def show(*, scope: ScopeFlags = PLATFORM, client: Client = LOCAL) -> None:
    """Show what is in force for a scope or an agent, and where it comes from."""
    answer = client.call("GET", "/policy", **scope.query())
    if client.printed(answer):
        return
    if not answer["governed"]:
        say("No policy is in force: traffic passes ungoverned.")
    for layer in answer["layers"]:
        say(f"# {_heading(layer)}\n{layer['text'].rstrip()}")
    for layer in answer["overridden"]:
        say(f"# Not in force: {_heading(layer)}")


@app.command
def history(*, scope: ScopeFlags = PLATFORM, client: Client = LOCAL) -> None:
    """List a scope's versions, newest first."""
    page = client.call("GET", "/policy/history", **scope.query())
    if not client.printed(page):
        rows = (
            (v["version"], short_time(v["written_at"]), v["written_by"], _summary(v)) for v in page["items"]
        )
        print_table(("VERSION", "WRITTEN", "BY", "POLICY"), rows, empty="This scope has never had a policy.")


def _summary(stored: dict[str, Any]) -> str:
    earlier = stored.get("rolled_back_to")
    return _contents(stored) + (f" (rolled back to version {earlier})" if earlier else "")


def _contents(stored: dict[str, Any]) -> str:
    if stored["document"] is None:
        return "unset"
    names = ", ".join(inspector["name"] for inspector in stored["document"].get("inspectors", []))
    return (names or "no inspectors") + "".join(f" [{flag}]" for flag in ("lock", "baseline") if stored[flag])


@app.command(version_flags=[])
def rollback(
    version: int, *, scope: ScopeFlags = PLATFORM, if_match: IfMatch = None, client: Client = LOCAL
) -> None:
    """Put an earlier version back in force, as a new version."""
    _report_written(
        client, client.call("POST", "/policy/rollback", {"version": version}, if_match, **scope.query())
    )


@app.command
def unset(*, scope: ScopeFlags = PLATFORM, if_match: IfMatch = None, client: Client = LOCAL) -> None:
    """Remove a scope's policy, so that it inherits."""
    _report_written(client, client.call("DELETE", "/policy", None, if_match, **scope.query()))


@app.command
def set_rule(
    tool: str,
    verdict: str,
    *,
    tier: list[Tier] | None = None,
    summary: str | None = None,
    inspector: str | None = None,
    if_match: IfMatch = None,
    scope: ScopeFlags = PLATFORM,
    client: Client = LOCAL,
) -> None:
    """Set one tool's verdict, keeping every other rule in force.

    Parameters
    ----------
    verdict
        allow, redact, judge, escalate or reject.
    """
    rule = {"tool": tool, "verdict": verdict, "tiers": tier, "summary": summary, "inspector": inspector}
    _report_written(client, client.call("POST", "/policy/rules", rule, if_match, **scope.query()))


@app.command
def explain(
    *,
    tool: str,
    arguments: str = "{}",
    tier: Tier = "api",
    source: Literal["proxy", "check", "mcp"] | None = None,
    session: str | None = None,
    user: str | None = None,
    upstream: str | None = None,
    model: str | None = None,
    scope: ScopeFlags = PLATFORM,
    client: Client = LOCAL,
) -> None:
    """Show which rule would take a call, and why the others would not. It spends nothing of a limit.

    Parameters
    ----------
    source
        The entrance that the call comes in by. Default: proxy.
    session
        The conversation's id, for `after` and for a limit per session.
    user
        The end user's id, for a limit per user.
    upstream
        For a condition that reads it. With --source mcp, the server's name.
    model
        For a condition that reads it.
    """
    given = {"source": source, "session": session, "user": user, "upstream": upstream, "model": model}
    ids = {name: id for name, id in given.items() if id}
    question = {"tool": tool, "arguments": arguments, "tier": tier, **ids}
    answer = client.call("POST", "/policy/explain", question, **scope.query())
    if client.printed(answer):
        return
    rows = [
        (each["inspector"], step["rule"], step["verdict"], "yes" if step["taken"] else "no", step["why"])
        for each in answer["inspectors"]
        for step in each["steps"]
    ]
    if rows:
        print_table(("INSPECTOR", "RULE", "VERDICT", "TAKEN", "WHY"), rows)
    for line in (*map(standing_line, answer.get("limits", ())), *answer.get("notes", ())):
        say(visible(line))
    say(f"{answer['verdict']}: {answer['reason'] if answer['governed'] else 'no policy is in force'}")


@app.command
def check(file: PolicyFile, *, client: Client = LOCAL) -> int:
    """Validate a file as a write would. Needs no server."""
    return _run_tests(file, client, every_test=False)


@app.command
def test(file: PolicyFile, *, client: Client = LOCAL) -> int:
    """Run a file's tests. Needs no server."""
    return _run_tests(file, client, every_test=True)


def _run_tests(file: Path, client: Client, every_test: bool) -> int:
    from holdgate.engine.policy import PolicyError
    from holdgate.engine.policy.checking import read_and_check
    from holdgate.streams.plugins import installed_plugins

    try:
        _, results = read_and_check(read_input(file, LARGEST_FILE), installed_plugins())
    except PolicyError as error:
        raise UserError(f"{file}: {error}") from None
    failed = [result for result in results if not result.passed]
    if not client.printed({"passed": not failed, "tests": [result._asdict() for result in results]}):
        if listed := results if every_test else failed:
            rows = ((r.name, r.expected, r.actual, "passed" if r.passed else "failed") for r in listed)
            print_table(("TEST", "EXPECTED", "ACTUAL", "RESULT"), rows)
        say(f"The policy is well formed. Tests: {len(results) - len(failed)} of {len(results)} pass.")
    return 1 if failed else 0


@app.command
def init(name: StarterName, /) -> None:
    """Print a commented starting policy with its tests. Needs no server."""
    print(starter_text(name), end="")


@app.command
def schema() -> None:
    """Print the JSON Schema of a policy file, for editors."""
    from holdgate.engine.policy import policy_schema

    print_json(policy_schema())
