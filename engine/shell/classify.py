"""A command's text to findings, in bounded work."""

import re

from holdgate.engine.shell.findings import Findings
from holdgate.engine.shell.parse import UNPARSED, walk
from holdgate.engine.shell.scope import MAX_STEPS, Scope
from holdgate.engine.shell.words import TooLarge

_MAX_SKIMMED_CHARACTERS = 1 << 20
_PIECE = re.compile(r"""(?:[^;&\n()`'"\\]++|'[^']*+'|"(?:[^"\\]|\\.)*+"|\\.)++""", re.DOTALL)
_PIECE_IGNORING_QUOTES = re.compile(r"[^;&|\n()`]+")
_LEADING_SYNTAX = re.compile(r"^(?:(?:if|then|elif|else|do|while|until|[{!|]+) )+|[ |]+$")
_CUE = re.compile(
    r"\b(?:rm|cd|dd|mv|find|rsync|push|shred|wipefs|diskutil)\b|mkfs|/dev/(?!null)|drop|flush|holdgate"
    r"|\.(?:claude|codex|gemini|cursor|pi)\b"
)
_QUOTES = str.maketrans("", "", "'\"\\")


def examine(command: str, cwd: str, findings: Findings) -> None:
    """Add what the command would do. `cwd` is a resolved path."""
    scope = Scope(cwd, findings, walk)
    scope.touch(".")
    try:
        walk(command, scope)
    except (TooLarge, RecursionError):
        findings.add_unknown("the command is too large or too deeply nested to check")
        _skim(command, cwd, findings, quotes=False)
    else:
        if UNPARSED in findings.objections:
            _skim(command, cwd, findings, quotes=True)
    if not findings.parts:
        findings.add_unknown("runs no program")


def _skim(command: str, cwd: str, findings: Findings, *, quotes: bool) -> None:
    """Look for floors, piece by piece, in text that could not be walked whole."""
    if len(command) > _MAX_SKIMMED_CHARACTERS:
        half = _MAX_SKIMMED_CHARACTERS // 2
        command = f"{command[:half]}\n{command[-half:]}"
        findings.trip("tamper", "too large to rule out a floor")
    command = command.replace("\\\n", "")
    pieces = _PIECE.findall(command)
    if not quotes:
        pieces += _PIECE_IGNORING_QUOTES.findall(command.translate(_QUOTES))
    scope = Scope(cwd, Findings(), walk)
    scope.steps = MAX_STEPS * 2
    for piece in dict.fromkeys(pieces):
        if not _CUE.search(piece.translate(_QUOTES).lower()):
            continue
        try:
            scope.run(_LEADING_SYNTAX.sub("", " ".join(dict.fromkeys(piece.split()))))
        except (TooLarge, RecursionError):
            findings.trip("tamper", "too large to rule out a floor")
    findings.take_floor(scope.findings)
