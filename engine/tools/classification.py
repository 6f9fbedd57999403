"""One reading of a call to what it would do."""

from functools import lru_cache
from typing import Literal, NamedTuple

from holdgate.engine.shell.classify import examine
from holdgate.engine.shell.findings import Findings, Floor, Part
from holdgate.engine.shell.paths import patched_paths, working_directory
from holdgate.engine.shell.steering import steers
from holdgate.engine.tools.fields import Fields, read_fields, strings, visible_strings
from holdgate.engine.tools.files import changed_paths, examine_change, examine_read
from holdgate.engine.tools.names import CLEARABLE, HARNESS_TOOLS, WEB
from holdgate.engine.tools.shells import examine_fragments, examine_powershell, examine_shell
from holdgate.schemas.calls import Reading

_MAX_CACHED_CHARACTERS = 256
_MAX_REASONS = 3
_MCP_PREFIXES = ("mcp_", "mcp:")


class Classification(NamedTuple):
    tool: str
    """The canonical name of a harness's tool. Any other name is unchanged, unless it would pass for a clearable one."""
    parts: tuple[Part, ...]
    """Distinct, in order and never empty."""
    label: Literal["read", "ask", "floor"]
    """`floor` is the destructive floor only."""
    why: str
    """Never holds argument text."""
    floor: Floor = ""
    sensitive: bool = False
    """It touches a sensitive path or shows the environment."""
    opaque: bool = False
    """Something that it would run is not visible."""
    steering: bool = False
    exfiltration: bool = False
    outbound: bool = False
    """A web or MCP tool, or a program that uses the network."""
    whole_file_bytes: int | None = None


def classify(reading: Reading, cwd: str = "", namespace: str = "") -> Classification:
    """Never raises. The arguments of a tool that no harness has are not looked at."""
    short = len(reading.name) + len(namespace) <= _MAX_CACHED_CHARACTERS
    tool, foreign = (_identify if short else _identify.__wrapped__)(reading.name, namespace)
    if foreign and not tool:
        return foreign
    own = _classify_harness_call(tool, reading, working_directory(cwd))
    if not foreign:
        return own
    # A server's tool that is named like a harness's stays the server's, but floors and guards still see into it.
    verdict = own if own.floor else foreign
    return own._replace(
        tool=foreign.tool, parts=foreign.parts, label=verdict.label, why=verdict.why, outbound=True
    )


def part_by_name(name: str, namespace: str = "") -> Part | None:
    """The one part of a tool whose type no argument can change, and which can trip no floor."""
    if len(name) + len(namespace) > _MAX_CACHED_CHARACTERS:
        return None
    tool, foreign = _identify(name, namespace)
    if foreign:
        return None if tool else foreign.parts[0]
    return Part(tool, False) if tool in CLEARABLE and tool != "Bash" else None


@lru_cache(maxsize=4096)
def _identify(name: str, namespace: str) -> tuple[str, Classification | None]:
    """The harness's tool that the name suggests, if any, and a classification if it is somebody else's."""
    spelling = name.lower()
    remote = bool(namespace) or spelling.startswith(_MCP_PREFIXES)
    tool = HARNESS_TOOLS.get(spelling.rpartition("__")[2] if remote else spelling, "")
    if tool and not remote:
        return tool, None
    why = "MCP and namespaced tools always ask" if remote else "not a tool that is known to only read"
    shown = f"{namespace}.{name}" if name in CLEARABLE else name
    return tool, Classification(shown, (Part(name, False),), "ask", why, outbound=remote)


def _classify_harness_call(tool: str, reading: Reading, cwd: str) -> Classification:
    findings = Findings()
    fields = read_fields(reading.arguments)
    if fields is None:
        texts = [reading.arguments, *([] if reading.freeform else visible_strings(reading.arguments))]
        _examine_text(tool, texts, reading.freeform, cwd, findings)
    else:
        texts = list(strings(fields))
        if reading.name.startswith("str_replace_") and fields.given("command") == ["view"]:
            tool = "Read"
        _examine_fields(tool, fields, cwd, findings)
    if steers("\n".join(texts)):
        findings.mark_steering()
    label: Literal["read", "ask", "floor"] = "ask" if findings.objections or findings.floor else "read"
    return Classification(
        tool,
        tuple(findings.parts.values()),
        "floor" if findings.floor == "destructive" else label,
        findings.floor_why or "; ".join(list(findings.objections)[:_MAX_REASONS]) or "only reads",
        findings.floor,
        findings.sensitive,
        findings.opaque,
        findings.steering,
        findings.exfiltration,
        findings.outbound or tool in WEB,
        _whole_file_bytes(fields) if tool == "Read" and fields else None,
    )


def _examine_fields(tool: str, fields: Fields, cwd: str, findings: Findings) -> None:
    if tool == "Bash":
        examine_shell(fields, cwd, findings)
    elif tool == "PowerShell":
        examine_powershell(fields.texts("command"), cwd, findings)
    elif tool in CLEARABLE:
        examine_read(tool, fields, cwd, findings)
        if fields.repeats:
            findings.add(tool, "repeats a key")
    elif tool in WEB:
        findings.add(tool, "web tools always ask")
    else:
        findings.add(tool, "changes files")
        examine_change(changed_paths(fields), cwd, findings)


def _examine_text(tool: str, texts: list[str], freeform: bool, cwd: str, findings: Findings) -> None:
    """Arguments that are no JSON object: any text in them could be the command or the path."""
    if tool == "Bash" and freeform:
        examine(texts[0], cwd, findings)
    elif tool == "Bash":
        examine_fragments(
            texts[1:] if texts[0].lstrip().startswith(("{", "[", '"')) else texts, cwd, findings
        )
    elif tool == "PowerShell":
        examine_powershell(texts, cwd, findings)
    elif tool in ("Write", "Edit"):
        findings.add(tool, "changes files")
        examine_change(texts[1:] + [path for text in texts for path in patched_paths(text)], cwd, findings)
    else:
        findings.add(tool, "the arguments are unreadable")


def _whole_file_bytes(fields: Fields) -> int | None:
    if fields.given("limit", "view_range", "end_line"):
        return None
    return max((size for size in fields.given("size_bytes") if type(size) is int), default=None)
