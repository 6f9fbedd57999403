"""Printing for people and for programs. No text from a server reaches the terminal as it came."""

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from holdgate.infra.errors import UserError
from holdgate.schemas.text import visible

_STYLES = {
    **dict.fromkeys(("allow", "allowed", "approved", "passed", "active"), "green"),
    **dict.fromkeys(("pending", "escalate", "judge", "redact", "redacted"), "yellow"),
    **dict.fromkeys(("reject", "rejected", "denied", "refused", "failed", "revoked"), "red"),
}


def print_json(value: Any, indent: int | None = 2) -> None:
    print(json.dumps(value, indent=indent).replace("\x7f", "\\u007f"), flush=True)


def say(text: str) -> None:
    print(visible(text, keep="\n"), flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "") -> None:
    """Aligned on a terminal. Elsewhere tab-separated, one line a row."""
    cells = [["" if cell is None else visible(str(cell)) for cell in row] for row in rows]
    if not cells and empty:
        print(empty, file=sys.stderr)
    elif not sys.stdout.isatty():
        for row in (headings, *cells):
            print("\t".join(row))
    else:
        from rich.console import Console
        from rich.table import Column, Table
        from rich.text import Text

        columns = (
            Column(heading, overflow="fold", no_wrap=heading in ("ID", "STATUS")) for heading in headings
        )
        table = Table(*columns, box=None, pad_edge=False, header_style="dim")
        for row in cells:
            table.add_row(*(Text(cell, _STYLES.get(cell, "")) for cell in row))
        Console().print(table)


def short_time(instant: str | None) -> str:
    return f"{instant[:10]} {instant[11:19]}Z" if instant else ""


def clipped(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def read_input(file: Path, limit: int) -> bytes:
    """`-` is standard input."""
    try:
        with sys.stdin.buffer if str(file) == "-" else file.open("rb") as source:
            content = source.read(limit + 1)
    except OSError as error:
        raise UserError(f"cannot read {file}: {error.strerror}") from None
    if len(content) > limit:
        raise UserError(f"{file} is over the limit of {limit} bytes")
    return content


def read_text(file: Path, limit: int) -> str:
    """Without the BOM that some editors add."""
    return read_input(file, limit).decode("utf-8-sig", "replace")
