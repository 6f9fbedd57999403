"""LiteLLM's proxy with its `tool_permission` guardrail, on two workers. `make bench` installs it."""

import json
import tempfile
from contextlib import contextmanager

from holdgate.infra.kafka.ports import free_port
from tests.bench.client import Agent
from tests.bench.processes import ROOT, child, wait_listening
from tests.bench.workload import MODEL

ENVIRONMENT = ROOT / "build" / "peer"
DENYING_RULE = "no_delete"
_KEY = "sk-dummy-peer-0123456789abcdef0123456789abcdef"
# Without these it fetches several files as it starts.
_OFFLINE = {
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOG": "ERROR",
    "PYTHON_DOTENV_DISABLED": "1",
    "LITELLM_TELEMETRY_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "true",
    "HF_HUB_OFFLINE": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
_GUARDRAIL = {
    "guardrail": "tool_permission",
    "mode": "post_call",
    "default_on": True,
    "default_action": "allow",
    "on_disallowed_action": "block",
    "rules": [
        {"id": DENYING_RULE, "tool_name": "delete_.*", "decision": "deny"},
        {
            "id": "small",
            "tool_name": "transfer_usd",
            "decision": "allow",
            "allowed_param_patterns": {"amount": r"\d{1,3}(\.\d+)?|1000(\.0+)?"},
        },
        {"id": "large", "tool_name": "transfer_usd", "decision": "deny"},
    ],
}


class PeerAgent(Agent):
    def check(self, reply, response):
        """LiteLLM writes the response anew, so only the call can be compared."""
        assert response.status == 200, (response.status, response.body[:400])
        if reply.stream:
            chunks = [line[6:] for line in response.body.splitlines() if line.startswith(b"data: {")]
            parts = [choice["delta"] for chunk in chunks for choice in json.loads(chunk)["choices"]]
        else:
            parts = [json.loads(response.body)["choices"][0]["message"]]
        pieces = [call["function"] for part in parts for call in part.get("tool_calls") or ()]
        name, arguments = ("".join(piece.get(key) or "" for piece in pieces) for key in ("name", "arguments"))
        assert (name, json.loads(arguments)) == reply.call(), response.body[-400:]


def version():
    (record,) = ENVIRONMENT.glob("lib/*/site-packages/litellm-*.dist-info")
    return record.stem.removeprefix("litellm-")


@contextmanager
def litellm(upstream_url):
    """Gives its process and an agent."""
    model = {"model": f"openai/{MODEL}", "api_base": f"{upstream_url}/v1", "api_key": "dummy"}
    settings = {
        "model_list": [{"model_name": MODEL, "litellm_params": model}],
        "litellm_settings": {"disable_hf_tokenizer_download": True},
        "general_settings": {"master_key": _KEY, "disable_model_info_refresh": True},
        "guardrails": [{"guardrail_name": "payments", "litellm_params": _GUARDRAIL}],
    }
    port = free_port()
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as config:
        json.dump(settings, config)
        config.flush()
        flags = ["--config", config.name, "--host", "127.0.0.1", "--port", port, "--num_workers", 2]
        flags += [
            "--timeout_worker_healthcheck",
            600,
        ]  # or it kills a worker that is paused, or slow to start
        with child([ENVIRONMENT / "bin" / "litellm", *flags], **_OFFLINE) as process:
            wait_listening(process, port)
            yield process, PeerAgent(port, [_KEY])
