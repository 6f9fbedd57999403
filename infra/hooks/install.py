"""Puts the hook on a machine, and takes it off."""

import compileall
import hashlib
import json
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any, Literal, NamedTuple

from holdgate.infra.hooks.settings_file import Hooks, SettingsFile, write_atomically

HarnessName = Literal["claude-code", "pi", "codex", "gemini", "cursor"]

PLUGIN = Path(__file__).with_name("plugin")
_PLUGIN_COMMAND = 'python3 -I -S "${CLAUDE_PLUGIN_ROOT}/hook.py" claude-code'
_TIMEOUT_SECONDS = 600


class _Layout(NamedTuple):
    user_folder: str
    project_folder: str
    variable: str = ""
    """Moves the user's folder."""
    settings: str = ""


_LAYOUTS: dict[HarnessName, _Layout] = {
    "claude-code": _Layout(".claude", ".claude", "CLAUDE_CONFIG_DIR", "settings.json"),
    "pi": _Layout(".pi/agent", ".pi", "PI_CODING_AGENT_DIR"),
    "codex": _Layout(".codex", ".codex", "CODEX_HOME", "hooks.json"),
    "gemini": _Layout(".gemini", ".gemini", settings="settings.json"),
    "cursor": _Layout(".cursor", ".cursor", settings="hooks.json"),
}


class Installation:
    """One harness's hook, for the user or for one project. Each has a key of its own."""

    def __init__(self, harness: HarnessName, project: Path | None = None) -> None:
        self._harness = harness
        layout = _LAYOUTS[harness]
        name, settings = str(harness), layout.settings
        if project:
            self.folder = project.resolve() / layout.project_folder
            name += "-" + hashlib.sha256(bytes(self.folder)).hexdigest()[:12]
            if harness == "claude-code":  # the command holds this machine's paths
                settings = "settings.local.json"
        else:
            self.folder = Path(os.environ.get(layout.variable) or Path.home() / layout.user_folder).absolute()
        self.settings = SettingsFile(self.folder / settings) if settings else None
        self._home = Path.home() / ".config" / "holdgate"
        self._plugin = self._home / "plugin"
        self.config = self._home / f"{name}.json"
        # The interpreter behind a virtual environment outlives it, and lies outside the agent's project.
        python = os.path.realpath(sys.executable)
        self._command = [python, "-I", "-S", str(self._plugin / "hook.py"), harness, str(self.config)]

    def install(self, config: dict[str, str]) -> None:
        """The harness is pointed at the hook last, so an install that is cut short breaks nothing."""
        if self.settings:
            self.settings.replace_our_hooks(self._hooks())
            if self._harness == "cursor":
                self.settings.values.setdefault("version", 1)
        self._home.mkdir(0o700, parents=True, exist_ok=True)
        self._copy_plugin()
        write_atomically(self.config, json.dumps(config, indent=2).encode(), 0o600)
        for file, content in self._own_files().items():
            write_atomically(file, content.encode())
        if self.settings:
            self.settings.save()

    def uninstall(self) -> bool:
        """Whether there was anything to remove."""
        edited = False
        if self.settings:
            self.settings.replace_our_hooks({})
            edited = self.settings.save()
        files = [file for file in (*self._own_files(), self.config) if file.exists()]
        for file in files:
            file.unlink()
        shutil.rmtree(self.config.with_suffix(".sessions"), ignore_errors=True)
        if not any(self._home.glob("*.json")):
            shutil.rmtree(self._plugin, ignore_errors=True)
        return edited or bool(files)

    def _copy_plugin(self) -> None:
        for source in PLUGIN.rglob("*"):
            if source.is_file() and source.parent.name != "__pycache__":
                write_atomically(self._plugin / source.relative_to(PLUGIN), source.read_bytes())
        compileall.compile_dir(self._plugin / "holdgate_hook", force=True, quiet=2)

    def _own_files(self) -> dict[Path, str]:
        if self._harness == "claude-code":
            return {self.folder / "commands" / file.name: file.read_text() for file in PLUGIN.glob("*/*.md")}
        if self._harness == "pi":
            source = (PLUGIN / "pi" / "holdgate.ts").read_text()
            filled = source.replace("HOOK: string[] = []", f"HOOK: string[] = {json.dumps(self._command)}")
            return {self.folder / "extensions" / "holdgate.ts": filled}
        return {}

    def _hooks(self) -> Hooks:
        command = shlex.join(self._command)
        # Should Python itself be gone, the shell's 127 would let the call run.
        handler: dict[str, Any] = {"type": "command", "command": f"{command} || exit 2"}
        match self._harness:
            case "codex":
                return {"PreToolUse": [{"hooks": [handler | {"timeout": _TIMEOUT_SECONDS}]}]}
            case "gemini":
                handler |= {"name": "holdgate", "timeout": _TIMEOUT_SECONDS * 1000}
                return {"BeforeTool": [{"matcher": "*", "hooks": [handler]}]}
            case "cursor":
                return {"preToolUse": [{"command": command, "timeout": _TIMEOUT_SECONDS, "failClosed": True}]}
        hooks: Hooks = json.loads((PLUGIN / "hooks" / "hooks.json").read_bytes())["hooks"]
        for (group,) in hooks.values():
            (handler,) = group["hooks"]
            handler["command"] = handler["command"].replace(_PLUGIN_COMMAND, command)
        return hooks
