"""What one Claude Code hook process leaves for the next: open prompts, and who began the turn."""

import json
import os

from .gate import Json

_SOURCE = "source"
_ASK = "ask-"


class Session:
    """A folder with a file for each fact, because the hooks of parallel calls run at the same time."""

    def __init__(self, config: str, session_id: str) -> None:
        self._folder = os.path.join(os.path.splitext(config)[0] + ".sessions", "s" + _file_name(session_id))

    def source(self) -> object:
        return self._read(_SOURCE).get("source")

    def set_source(self, source: str) -> None:
        self._write(_SOURCE, {"source": source})

    def add_ask(self, call_id: str, check_id: str, subagent: bool) -> None:
        self._write(_ASK + _file_name(call_id), {"call_id": call_id, "id": check_id, "subagent": subagent})

    def asks(self) -> list[Json]:
        return [ask for name in self._names() if name.startswith(_ASK) and (ask := self._read(name))]

    def take(self, ask: Json) -> bool:
        """True for just one of the processes that try, so that a prompt has one outcome."""
        try:
            os.unlink(os.path.join(self._folder, _ASK + _file_name(str(ask["call_id"]))))
        except FileNotFoundError:
            return False
        return True

    def forget(self) -> None:
        import shutil

        shutil.rmtree(self._folder, ignore_errors=True)

    def _names(self) -> list[str]:
        return os.listdir(self._folder) if os.path.isdir(self._folder) else []

    def _read(self, name: str) -> Json:
        try:
            with open(os.path.join(self._folder, name), "rb") as file:
                return dict(json.load(file))
        except (FileNotFoundError, ValueError):
            return {}

    def _write(self, name: str, fields: Json) -> None:
        os.makedirs(self._folder, 0o700, exist_ok=True)
        draft = os.path.join(self._folder, f"draft-{os.getpid()}")
        with open(draft, "w") as file:
            json.dump(fields, file)
        os.replace(draft, os.path.join(self._folder, name))


def _file_name(identifier: str) -> str:
    return identifier.encode(errors="replace").hex()[-200:]
