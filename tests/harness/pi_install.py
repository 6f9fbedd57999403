"""Installs pi, and if need be a Node that is new enough for it, under build/."""

import shutil
import subprocess
from pathlib import Path

_FOLDER = Path(__file__).parents[2] / "build" / "pi"
_PACKAGE = "@earendil-works/pi-coding-agent@1.10.0"
_OLDEST_NODE = (22, 19)


def pi_command():
    node, program = _node(), _FOLDER / "node_modules" / ".bin" / "pi"
    if not program.exists():
        flags = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]
        npm = shutil.which("npm", path=node.parent) or shutil.which("npm")
        subprocess.run([node, npm, "install", "--prefix", _FOLDER, *flags, _PACKAGE], check=True)
    return [node, program]


def _node():
    if found := shutil.which("node"):
        version = subprocess.check_output([found, "--version"], text=True)
        if tuple(map(int, version.lstrip("v").split(".")[:2])) >= _OLDEST_NODE:
            return Path(found)
    own = _FOLDER / "node"
    if not (own / "bin" / "node").exists():
        assert shutil.which("micromamba"), "pi needs Node 22.19 or newer: put that, or micromamba, on PATH"
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", own, "-c", "conda-forge", "nodejs=22"], check=True
        )
    return own / "bin" / "node"
