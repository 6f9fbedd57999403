"""Installs the pinned programs in the user's cache folder, and if need be a Node that is new enough."""

import fcntl
import os
import shlex
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "holdgate" / "real"
MODULES = _CACHE / "npm" / "node_modules"
OLD_MODULES = _CACHE / "npm-old" / "node_modules"
WEB_MODULES = _CACHE / "npm-web" / "node_modules"
MCP_MODULES = _CACHE / "npm-mcp" / "node_modules"
PYTHON = _CACHE / "python" / "bin" / "python"
LLAMA_SERVER = _CACHE / "llama" / "bin" / "llama-server"
SMALL_MODEL = _CACHE / "model" / "small.gguf"

_PACKAGES = {
    MODULES: [
        "@anthropic-ai/claude-code@2.1.358",
        "@openai/codex@0.177.3",
        "@google/gemini-cli@0.72.0",
        "opencode-ai@1.19.5",
        "@earendil-works/pi-coding-agent@1.10.0",
        "ai@6.0.347",
        "@ai-sdk/openai@3.0.141",
        "@ai-sdk/anthropic@3.0.146",
    ],
    OLD_MODULES: ["@anthropic-ai/claude-code@2.1.88"],
    WEB_MODULES: ["oidc-provider@9.16.1", "axe-core@4.14.1"],
    MCP_MODULES: [
        "@modelcontextprotocol/conformance@0.2.0-alpha.12",
        "@modelcontextprotocol/inspector@2.12.0",
        "@modelcontextprotocol/server-filesystem@2026.8.31",
        "@modelcontextprotocol/client@2.6.0",
        "@modelcontextprotocol/sdk@1.32.3",
    ],
}
_REQUIREMENTS = Path(__file__).with_name("agents") / "requirements.txt"
_OWN_NODE, _NODE_PIN = _CACHE / "node", "nodejs=22.22.3"
_LLAMA_PIN, _MODEL_NAME = "llama.cpp=9222=cpu*", "HuggingFaceTB/SmolLM2-135M-Instruct"
_OLDEST_NODE = (22, 19)


def everything():
    """Concurrent callers take turns."""
    _CACHE.mkdir(parents=True, exist_ok=True)
    with (_CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if node_folder().parent == _OWN_NODE:
            _from_conda_forge(_OWN_NODE, _NODE_PIN)
        for modules, pins in _PACKAGES.items():
            flags = ["--prefix", modules.parent, "--no-package-lock", "--no-audit", "--no-fund"]
            _install(modules.parent, pins, ["npm", "install", *flags, *pins])
        _install(
            PYTHON.parents[1],
            _REQUIREMENTS.read_text().splitlines(),
            [sys.executable, "-m", "venv", PYTHON.parents[1]],
            [PYTHON, "-m", "pip", "install", "--quiet", "--requirement", _REQUIREMENTS],
        )
        _from_conda_forge(LLAMA_SERVER.parents[1], _LLAMA_PIN)
        convert = [PYTHON, _REQUIREMENTS.with_name("to_gguf.py"), _MODEL_NAME, SMALL_MODEL]
        _install(SMALL_MODEL.parent, [_MODEL_NAME], ["mkdir", SMALL_MODEL.parent], convert)


@cache
def node_folder():
    if found := shutil.which("node"):
        version = subprocess.check_output([found, "--version"], text=True)
        if tuple(map(int, version.lstrip("v").split(".")[:2])) >= _OLDEST_NODE:
            return Path(found).parent
    return _OWN_NODE / "bin"


def _from_conda_forge(folder, pin):
    _install(
        folder,
        [pin],
        ["micromamba", "create", "-qy", "-p", folder, "--override-channels", "-c", "conda-forge", pin],
    )


def _install(folder, pins, *commands):
    """Starts afresh unless these very pins were installed to the end."""
    stamp, wanted = folder / ".installed", "\n".join(pins)
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing into {folder} (once)", file=sys.stderr)
    shutil.rmtree(folder, ignore_errors=True)
    path = f"{node_folder()}{os.pathsep}{os.environ['PATH']}"
    for command in commands:
        if not shutil.which(command[0], path=path):
            sys.exit(f"{command[0]} is missing: put it on PATH.")
        if subprocess.run(command, env=os.environ | {"PATH": path}).returncode:
            sys.exit(f"`{shlex.join(map(str, command))}` failed.")
    stamp.write_text(wanted)
