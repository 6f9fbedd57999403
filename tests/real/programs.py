"""How each program is pointed at a model and started, and how a model asks it to run a shell command."""

import json
from pathlib import Path
from typing import NamedTuple

from holdgate.infra.demo.responses import ToolCall
from tests.real.install import MODULES, OLD_MODULES, PYTHON
from tests.support.thinking_model import Code

AGENTS = Path(__file__).with_name("agents")


class Endpoint(NamedTuple):
    url: str
    key: str = "dummy"


class Program:
    name: str
    harness = None
    """Its name in `holdgate hook install`, if it has a hook."""
    modules = MODULES
    progress_flags = ()
    """With these it prints text before its turn has ended."""

    def __str__(self):
        return self.name

    def shell(self, command):
        return ToolCall("bash", {"command": command})

    def files(self, endpoint):
        """Its settings, by path from the home folder."""
        return {}

    def variables(self, endpoint):
        return {}

    def command(self, prompt):
        """Runs it to the end, with nobody there."""
        raise NotImplementedError

    def interactive_command(self, prompt):
        raise NotImplementedError


class ClaudeCode(Program):
    harness = "claude-code"
    progress_flags = ("--output-format", "stream-json", "--include-partial-messages", "--verbose")

    def __init__(self, name, modules):
        self.name, self.modules = name, modules

    def shell(self, command):
        return ToolCall("Bash", {"command": command})

    def variables(self, endpoint):
        quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
        return {"ANTHROPIC_BASE_URL": endpoint.url, "ANTHROPIC_API_KEY": endpoint.key} | dict.fromkeys(
            quiet, "1"
        )

    def command(self, prompt):
        # With its own permission given, a block can only be Holdgate's.
        return ["claude", "-p", prompt, "--allowedTools", "Bash,Read,mcp__crm"]

    def interactive_command(self, prompt):
        return ["claude", prompt, "--permission-mode", "default", "--allowedTools", "Bash"]


class Codex(Program):
    """Its default model writes JavaScript that calls the tools. An older one calls them itself."""

    harness = "codex"

    def __init__(self, name, code_mode, built_in_provider=False):
        self.name, self._code_mode, self._built_in_provider = name, code_mode, built_in_provider

    def call(self, tool, **arguments):
        if self._code_mode:
            return Code(f"text(await tools.{tool}({json.dumps(arguments)}))")
        return ToolCall(tool, arguments)

    def shell(self, command):
        return self.call("exec_command", cmd=command)

    def files(self, endpoint):
        own_provider = [
            'model_provider = "scripted"',
            "[model_providers.scripted]",
            'name = "scripted"',
            f'base_url = "{endpoint.url}/v1"',
            'env_key = "CODEX_API_KEY"',
        ]
        lines = [
            "check_for_update_on_startup = false",
            *([f'openai_base_url = "{endpoint.url}/v1"'] if self._built_in_provider else own_provider),
            *(f"[{table}]\nenabled = false" for table in ("analytics", "feedback")),
        ]
        return {".codex/config.toml": "\n".join(lines) + "\n"}

    def variables(self, endpoint):
        return {"CODEX_API_KEY": endpoint.key}

    def command(self, prompt):
        model = [] if self._code_mode else ["--model", "gpt-5.5"]
        return ["codex", "exec", "--skip-git-repo-check", "--sandbox", "workspace-write", *model, prompt]


class Gemini(Program):
    name = harness = "gemini"

    def __init__(self, trusts_every_folder=True):
        self._trusted = trusts_every_folder

    def shell(self, command):
        return ToolCall("run_shell_command", {"command": command})

    def files(self, endpoint):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        }
        return {".gemini/settings.json": json.dumps(settings)}

    def variables(self, endpoint):
        trust = {"GEMINI_CLI_TRUST_WORKSPACE": "true"} if self._trusted else {}
        return {"GOOGLE_GEMINI_BASE_URL": endpoint.url, "GEMINI_API_KEY": endpoint.key} | trust

    def command(self, prompt):
        # Without --yolo, a headless run has no shell tool.
        return ["gemini", "--model", "gemini-2.5-flash", "--yolo", "-p", prompt]

    def interactive_command(self, prompt):
        return ["gemini", "--model", "gemini-2.5-flash", "-i", prompt]


class Opencode(Program):
    name = "opencode"

    def shell(self, command):
        return ToolCall("bash", {"command": command, "description": "Run a command"})

    def files(self, endpoint):
        model = "claude-sonnet-4-5"
        options = {"baseURL": f"{endpoint.url}/v1", "apiKey": endpoint.key}
        settings = {
            "share": "disabled",
            "model": f"anthropic/{model}",
            "small_model": f"anthropic/{model}",
            "provider": {"anthropic": {"options": options, "models": {model: {}}}},
        }
        return {".config/opencode/opencode.json": json.dumps(settings)}

    def variables(self, endpoint):
        features = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        return {f"OPENCODE_DISABLE_{feature}": "1" for feature in features} | {"npm_config_offline": "true"}

    def command(self, prompt):
        return ["opencode", "run", prompt]


class Pi(Program):
    name = harness = "pi"
    progress_flags = ("--mode", "json")

    def files(self, endpoint):
        provider = {
            "baseUrl": f"{endpoint.url}/v1",
            "api": "openai-completions",
            "apiKey": endpoint.key,
            "models": [{"id": "m1"}],
        }
        return {".pi/agent/models.json": json.dumps({"providers": {"gate": provider}})}

    def variables(self, endpoint):
        return {"PI_OFFLINE": "1"}

    def command(self, prompt):
        return [*self.interactive_command(prompt), "-p"]

    def interactive_command(self, prompt):
        return ["pi", "--provider", "gate", "--model", "m1", "--no-session", prompt]


class Framework(Program):
    """An agent in `agents/` with one tool, `bash`. It prints the model's text, or the error's message."""

    def __init__(self, name, file, wire, stream):
        self.name = f"{name}-{wire}" + "-streamed" * stream
        self._file, self._wire, self._stream = AGENTS / file, wire, stream

    def variables(self, endpoint):
        on_node = self._file.suffix == ".cjs"
        return {
            "OPENAI_BASE_URL": f"{endpoint.url}/v1",
            "ANTHROPIC_BASE_URL": endpoint.url + "/v1" * on_node,
            "OPENAI_API_KEY": endpoint.key,
            "ANTHROPIC_API_KEY": endpoint.key,
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "NODE_PATH": str(MODULES),
        }

    def command(self, prompt):
        interpreter = ["node"] if self._file.suffix == ".cjs" else [PYTHON, "-B"]
        return [*interpreter, self._file, self._wire, "stream" if self._stream else "whole", prompt]


class CloudSdk(Framework):
    def __init__(self, sdk, stream):
        super().__init__("sdk", "on_clouds.py", sdk, stream)

    def variables(self, endpoint):
        addresses = (
            *("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "AZURE_OPENAI_ENDPOINT"),
            *("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "ANTHROPIC_BEDROCK_BASE_URL"),
        )
        keys = ("GEMINI_API_KEY", "AZURE_OPENAI_API_KEY", "AWS_ACCESS_KEY_ID")
        aws = {
            "AWS_SECRET_ACCESS_KEY": "unused",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        return dict.fromkeys(addresses, endpoint.url) | dict.fromkeys(keys, endpoint.key) | aws


def _frameworks(stream):
    return [
        Framework(name, file, wire, stream)
        for name, file, wires in (
            ("openai-agents", "on_openai_agents.py", ("responses",)),
            ("langgraph", "on_langgraph.py", ("chat", "anthropic")),
            ("pydantic-ai", "on_pydantic_ai.py", ("responses", "anthropic")),
            ("ai", "on_ai.cjs", ("responses", "chat", "anthropic")),
        )
        for wire in wires
    ]


CLAUDE_CODE = ClaudeCode("claude-code", MODULES)
CODEX_MODES = [Codex("codex-code-mode", code_mode=True), Codex("codex-functions", code_mode=False)]
GEMINI = Gemini()
OPENCODE = Opencode()
PI = Pi()
_BOTH_WAYS = [CLAUDE_CODE, ClaudeCode("claude-code-2.1.88", OLD_MODULES), *CODEX_MODES, PI]

HOOKED = [*_BOTH_WAYS, GEMINI]
PROXIED = [*_BOTH_WAYS, OPENCODE, *_frameworks(stream=False)]
STREAMING = [*_BOTH_WAYS, OPENCODE, *_frameworks(stream=True)]
