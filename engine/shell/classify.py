"""A command's text to findings."""

from holdgate.engine.shell.findings import Findings


def examine(command: str, cwd: str, findings: Findings) -> None:
    """Add what the command would do. `cwd` is a resolved path."""
    findings.add_unknown("the command was not parsed")
