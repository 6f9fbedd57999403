"""Codex, Gemini CLI, Cursor and pi."""

import json

from .gate import Answer, Gate, Json
from .harness import Harness, shown, text


def permission(answer: Answer) -> Json:
    """Claude Code's form of an answer, which Codex shares."""
    return {
        "hookSpecificOutput": {
            "hookEventName": "PreToolUse",
            "permissionDecision": answer.decision,
            "permissionDecisionReason": shown(answer.reason or answer.decision),
        }
    }


class Codex(Harness):
    name = "codex"
    call_events = ("PreToolUse",)

    def render(self, answer: Answer) -> Json | None:
        """Codex takes `ask` and a bare `allow` for a failed hook, and then runs the call."""
        return permission(answer) if answer.decision == "deny" else None


class Gemini(Harness):
    name = "gemini"
    call_events = ("BeforeTool",)

    def render(self, answer: Answer) -> Json | None:
        if answer.decision == "none":
            return None
        return {"decision": answer.decision, "reason": shown(answer.reason or answer.decision)}


class Cursor(Harness):
    name = "cursor"
    call_events = ("preToolUse", "beforeShellExecution", "beforeMCPExecution")

    def render(self, answer: Answer) -> Json:
        if answer.decision == "none":
            return {}  # under `failClosed`, silence might count as a failure
        message = shown(answer.reason or answer.decision)
        return {"permission": answer.decision, "user_message": message, "agent_message": message}

    def tool(self, event: Json) -> tuple[str, object]:
        kind = text(event, "hook_event_name")
        if kind == "beforeShellExecution":
            return "Shell", {"command": event["command"]}
        name, arguments = super().tool(event)
        if kind == "beforeMCPExecution" and name and not name.startswith("mcp__"):
            name = f"mcp__{name}"  # or a server's tool called `Read` would pass for Cursor's own
        return name, json.loads(arguments) if isinstance(arguments, str) else arguments

    def directory(self, event: Json) -> str:
        roots = event.get("workspace_roots")
        return text(event, "cwd") or (str(roots[0]) if isinstance(roots, list) and roots else "")


class Pi(Harness):
    """Its events come from our own extension, which shows the prompt and sends back the outcome."""

    name = "pi"
    call_events = ("tool_call",)
    can_ask = True

    def handle(self, event: Json) -> Json | None:
        if text(event, "hook_event_name") != "outcome":
            return super().handle(event)
        Gate.load(self.config).report(text(event, "id"), text(event, "outcome"))
        return {}

    def render(self, answer: Answer) -> Json:
        return {"id": answer.id, "decision": answer.decision, "reason": shown(answer.reason)}

    def presence(self, event: Json) -> tuple[bool, str]:
        """RPC mode has a UI too, but a program may be all that is behind it."""
        return (True, "interactive") if text(event, "mode") == "tui" else super().presence(event)
