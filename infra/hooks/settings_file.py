"""Edits a harness's settings, and keeps all that is not ours."""

import json
import os
import stat
import tempfile
from pathlib import Path
from typing import Any

from holdgate.infra.errors import UserError

Hooks = dict[str, list[Any]]
"""Each event's entries: handlers, or groups that hold handlers under `hooks`."""

_OUR_SCRIPT = "/holdgate/plugin/hook.py"


def write_atomically(file: Path, content: bytes, mode: int | None = None) -> None:
    """Writes through a link. Without `mode`, a file keeps its own, and a new one is private."""
    file = file.resolve()
    file.parent.mkdir(parents=True, exist_ok=True)
    if mode is None:
        mode = stat.S_IMODE(file.stat().st_mode) if file.exists() else 0o600
    descriptor, draft = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    try:
        with open(descriptor, "wb") as output:
            output.write(content)
            output.flush()
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        os.replace(draft, file)
    finally:
        Path(draft).unlink(missing_ok=True)


class SettingsFile:
    def __init__(self, file: Path) -> None:
        """Refuses a file that could not be written back without loss."""
        self.file = file
        try:
            content = file.read_bytes().strip() if file.exists() else b""
            self.values: dict[str, Any] = json.loads(content or b"{}", object_pairs_hook=_unique)
            self._before = self._encoded()
            _check_shape(self.values)
        except (ValueError, RecursionError) as error:
            raise UserError(f"{file} is not valid settings, and was left as it is: {error}") from None

    def replace_our_hooks(self, ours: Hooks) -> None:
        before = self.values.get("hooks", {})
        after = dict(before)
        for event in before | ours:
            entries = before.get(event, [])
            if isinstance(entries, list):
                after[event] = _without_ours(entries) + ours.get(event, [])
                if entries and not after[event]:
                    del after[event]
            elif event in ours:
                raise UserError(f"{self.file} was left as it is: expected a list under `hooks.{event}`")
        if after:
            self.values["hooks"] = after
        elif before:
            del self.values["hooks"]

    def save(self) -> bool:
        """Whether there was anything to write."""
        content = self._encoded()
        if content != self._before:
            write_atomically(self.file, content)
        return content != self._before

    def _encoded(self) -> bytes:
        document = json.dumps(self.values, indent=2, ensure_ascii=False, allow_nan=False)
        return f"{document}\n".encode(errors="backslashreplace")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in pairs:
        if name in values:
            raise ValueError(f"{name!r} is given twice")
        values[name] = value
    return values


def _check_shape(values: object) -> None:
    if not isinstance(values, dict):
        raise ValueError("expected a JSON object")
    if not isinstance(values.get("hooks", {}), dict):
        raise ValueError("expected an object under `hooks`")


def _without_ours(entries: list[Any]) -> list[Any]:
    kept = []
    for entry in entries:
        if not isinstance(entry, dict):
            kept.append(entry)
        elif isinstance(entry.get("hooks"), list) and entry["hooks"]:
            if others := _without_ours(entry["hooks"]):
                kept.append(entry | {"hooks": others})
        elif _OUR_SCRIPT not in str(entry.get("command")):
            kept.append(entry)
    return kept
