"""Commands that change, disable or remove Holdgate. Writes to its files are found with the other writes."""

import re

from holdgate.engine.shell.floors import TAMPERS, check_write
from holdgate.engine.shell.paths import patched_paths
from holdgate.engine.shell.programs import LANGUAGES, names
from holdgate.engine.shell.scope import Scope
from holdgate.engine.shell.words import is_literal

_UNINSTALLS = "removes or stops Holdgate"
_SWITCHES = names("CLAUDE_CODE_SIMPLE CLAUDE_CODE_SAFE_MODE CLAUDE_CONFIG_DIR CODEX_HOME PI_CODING_AGENT_DIR")
_GROUPS = names("hook policy keys judge approvals notify")
_REPORTS = names("audit replay inspect")
"""Commands that change no setting, though a value of theirs may be a group's name: `--verdict judge`."""
_HANDLE_KEYS = names("backup restore console")
"""They copy or replace the master key, or print a link that signs somebody in."""
_LOOKS = names("list show get status stats preview check validate test explain diff history schema stream")
_INSTALLERS = names("pip pipx uv python brew conda mamba micromamba poetry apt apt-get npm")
_REMOVES = re.compile(r" (?:uninstall|uninstall-all|remove|purge|rm) ")
_SERVICES = names("systemctl service launchctl docker podman docker-compose supervisorctl brew")
_STOPS = re.compile(r" (?:stop|kill|disable|mask|rm|down|pause|unload|bootout|remove) ")
_PACKAGE = re.compile(r" holdgate(?:[ =<>\[@])", re.IGNORECASE)
_WITHOUT_HOOKS = {
    "claude": r" --(?:bare|safe-mode|setting-sources|settings)[ =]|disableAllHooks"
    r"| plugins? (?:disable|uninstall|remove|marketplace (?:remove|rm)) .*holdgate| plugins? disable (?:-a|--all)",
    "pi": r" (?:--no-extensions|-ne) | (?:remove|uninstall) .*holdgate",
    "codex": r"hooks\S*=\s*(?:false|\[\]|\{\})| --disable[ =]\w*hooks| features disable \w*hooks",
    "gemini": r" hooks disable| extensions (?:disable|uninstall) .*holdgate",
}
_CODE_WRITES = re.compile(
    r"write|dump\(|unlink|remove|rename|replace|truncate|rm(?:tree|Sync)|, *['\"][wa]|>"
)
_CODE_PATH = re.compile(r"[\w.~/*-]+")


def check_variable(name: str, scope: Scope) -> None:
    if name.startswith("HOLDGATE_") or name in _SWITCHES:
        scope.findings.trip("tamper", "overrides a variable that Holdgate's hook depends on")


def check_tampering(name: str, words: list[str], stdin: str | None, scope: Scope) -> None:
    """For a command that is not a read."""
    if name == "python" and words[:1] == ["-m"] and words[1:2] and words[1].partition(".")[0] == "holdgate":
        name, words = "holdgate", words[2:]
    line = f" {' '.join(words)} "
    mentioned = "holdgate" in line.lower()
    if name == "holdgate":
        _check_own_command(words, scope)
    elif name in ("apply_patch", "patch"):
        for path in patched_paths("\n".join([*words, stdin or ""])):
            check_write(path.strip(), scope)
    elif name in _WITHOUT_HOOKS:
        if re.search(_WITHOUT_HOOKS[name], line):
            scope.findings.trip("tamper", "starts or sets up a harness without its hooks")
    elif (
        (name in _INSTALLERS and _REMOVES.search(line) and _PACKAGE.search(line))
        or (name == "pipx" and "uninstall-all" in words)
        or (name in _SERVICES and mentioned and _STOPS.search(line))
        or (name in ("pkill", "killall") and mentioned)
        or (name == "kill" and scope.found_holdgate)
    ):
        scope.findings.trip("uninstall", _UNINSTALLS)
    elif name in LANGUAGES or name in ("awk", "gawk", "sed", "sqlite3"):
        code = f"{line}{stdin or ''}"
        if name == "sqlite3" or _CODE_WRITES.search(code.replace("=>", "")) or re.search(r"\bw ", code):
            for path in dict.fromkeys(_CODE_PATH.findall(code)):
                if "/" in path:
                    check_write(path, scope, content=False)


def _check_own_command(words: list[str], scope: Scope) -> None:
    if words[-1:] in (["--help"], ["-h"]):
        return
    if words and words[0] in _HANDLE_KEYS:
        scope.findings.trip("tamper", TAMPERS)
        return
    start = next((index for index, word in enumerate(words) if word in _GROUPS), None)
    if start is None or (words[0] in _REPORTS and is_literal(words[0])):
        return
    group, action = [*words[start:], "list"][:2]
    if (group, action) == ("hook", "uninstall"):
        scope.findings.trip("uninstall", _UNINSTALLS)
    elif action not in _LOOKS:
        scope.findings.trip("tamper", TAMPERS)
