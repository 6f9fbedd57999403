"""Commands that change, disable or remove Holdgate. Writes to its files are found with the other writes."""

import re

from holdgate.engine.shell.floors import TAMPERS, check_write
from holdgate.engine.shell.paths import patched_paths
from holdgate.engine.shell.programs import LANGUAGES, names
from holdgate.engine.shell.scope import Scope
from holdgate.engine.shell.words import UNKNOWN, is_literal

_UNINSTALLS = "removes or stops Holdgate"
_SWITCHES = names(
    "CLAUDE_CODE_SIMPLE CLAUDE_CODE_SAFE_MODE CLAUDE_CODE_RESTRICTED CLAUDE_CODE_MANAGED_SETTINGS_PATH "
    "CLAUDE_CONFIG_DIR CODEX_HOME PI_CODING_AGENT_DIR GEMINI_CLI_HOME GEMINI_CLI_SYSTEM_SETTINGS_PATH "
    "GEMINI_CLI_SYSTEM_DEFAULTS_PATH GEMINI_CLI_TRUSTED_FOLDERS_PATH"
)
_GROUPS = names("hook policy keys judge approvals notify upstreams mcp")
_REPORTS = names("audit replay inspect")
"""Commands that change no setting, though a value of theirs may be a group's name: `--verdict judge`."""
_HANDLE_KEYS = names("backup restore console")
"""They copy or replace the master key, or print a link that signs somebody in."""
_LOOKS = names(
    "list show get status stats preview check validate test explain diff history schema stream doctor init suggest "
    "review"
)
_INSTALLERS = names("pip pipx uv python brew conda mamba micromamba poetry apt apt-get npm")
_REMOVES = re.compile(r" (?:uninstall|uninstall-all|remove|purge|rm) ")
_SERVICES = names("systemctl service launchctl docker podman docker-compose supervisorctl brew")
_STOPS = re.compile(r" (?:stop|kill|disable|mask|rm|down|pause|unload|bootout|remove) ")
_PACKAGE = re.compile(r" holdgate(?:[ =<>\[@])", re.IGNORECASE)
_OURS = rf".*(?:(?i:holdgate)|{UNKNOWN}| --all | -a )"
_WITHOUT_HOOKS = {
    "claude": r" --(?:bare|safe-mode|restricted|setting-sources|(?:managed-)?settings)[ =]|disableAllHooks"
    rf"| plugins? (?:disable|uninstall|remove|marketplace (?:remove|rm))(?= ){_OURS}",
    "pi": rf" (?:--no-extensions|-ne|--no-approve|-na) | (?:remove|uninstall)(?= ){_OURS}",
    "codex": r"hooks\S{0,256}?\s*=\s*(?:false|\[\]|\{\})| --disable[ =]\w*hooks| features disable \w*hooks"
    r"| (?:-c|--config)[ =]?\s*[\"']?(?:hooks|projects|project_root_markers)\b| --ignore-user-config ",
    "gemini": r" (?:-[a-z]{0,3}e|--e|--extensions)[ =.]| --no-extensions |[ /]hooks\s(?:disable|migrate)"
    rf"|[ /]extensions?\s(?:disable|uninstall|delete)(?=\s){_OURS}",
}
"""Matched against a harness's words, joined by spaces. A space inside a word has become a tab."""
_HARNESS_PACKAGES = {"claude-code": "claude", "gemini-cli": "gemini", "pi-coding-agent": "pi"}
_CODE_WRITES = re.compile(
    r"write|dump\(|unlink|remove|rename|replace|truncate|rm(?:tree|Sync)|, *['\"][wa]|>"
)
_CODE_PATH = re.compile(r"[\w.~/*-]+")


def check_variable(name: str, scope: Scope) -> None:
    scope.moved_home |= name == "HOME"
    if name.startswith("HOLDGATE_") or name in _SWITCHES:
        scope.effects.trip("tamper", "overrides a variable that Holdgate's hook depends on")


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
    elif harness := _harness(name):
        _check_harness(harness, words, scope)
    elif (
        (name in _INSTALLERS and _REMOVES.search(line) and _PACKAGE.search(line))
        or (name == "pipx" and "uninstall-all" in words)
        or (name in _SERVICES and mentioned and _STOPS.search(line))
        or (name in ("pkill", "killall") and mentioned)
        or (name == "kill" and scope.found_holdgate)
    ):
        scope.effects.trip("uninstall", _UNINSTALLS)
    elif name in LANGUAGES or name in ("awk", "gawk", "sed", "sqlite3"):
        code = f"{line}{stdin or ''}"
        if name == "sqlite3" or _CODE_WRITES.search(code.replace("=>", "")) or re.search(r"\bw ", code):
            for path in dict.fromkeys(_CODE_PATH.findall(code)):
                if "/" in path:
                    check_write(path, scope, content=False)


def _harness(program: str) -> str:
    """The harness that a program is, also by the name and version of its package, as `npx` takes them."""
    name = program.partition("@")[0]
    return name if name in _WITHOUT_HOOKS else _HARNESS_PACKAGES.get(name, "")


def _check_harness(harness: str, words: list[str], scope: Scope) -> None:
    line = " ".join(["", *(re.sub(r"\s+", "\t", word) for word in words), ""])
    if scope.moved_home or re.search(_WITHOUT_HOOKS[harness], line):
        scope.effects.trip("tamper", "starts or sets up a harness without its hooks")


def _check_own_command(words: list[str], scope: Scope) -> None:
    if words[-1:] in (["--help"], ["-h"]):
        return
    if words[:1] == ["apply"] and "--dry-run" in words:
        return
    if words and (words[0] in _HANDLE_KEYS or words[0] == "apply"):
        scope.effects.trip("tamper", TAMPERS)
        return
    start = next((index for index, word in enumerate(words) if word in _GROUPS), None)
    if start is None or (words[0] in _REPORTS and is_literal(words[0])):
        return
    group, action = [*words[start:], "list"][:2]
    if (group, action) == ("hook", "uninstall"):
        scope.effects.trip("uninstall", _UNINSTALLS)
    elif action not in _LOOKS:
        scope.effects.trip("tamper", TAMPERS)
