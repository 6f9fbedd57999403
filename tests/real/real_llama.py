"""A real llama.cpp server, with a model of 135 million parameters, as an upstream and as the judge."""

import json
import subprocess
from contextlib import suppress

import httpx
import openai
import pytest

from holdgate.infra.kafka.ports import free_port
from tests.real.install import LLAMA_SERVER, SMALL_MODEL
from tests.support.gate import Gate, clean_environment
from tests.support.org import policy_of
from tests.support.waiting import eventually, in_background

KEY = "dummy-key-of-llama"
REFUND = {
    "type": "object",
    "properties": {"amount": {"enum": [5000]}},
    "required": ["amount"],
    "additionalProperties": False,
}
# The model's own template has no tools, and it is too small to choose one. The server's grammar has it call.
TEMPLATE = (
    "{% if tools %}<|im_start|>system\nTools: {{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content or '' }}"
    "{% for c in m.tool_calls or [] %}"
    '{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}'
    "{% endfor %}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@pytest.fixture(scope="module")
def llama(provider, tmp_path_factory):
    home, port = tmp_path_factory.mktemp("llama"), free_port()
    flags = [
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-t",
        "1",
        "-c",
        "8192",
        "--offline",
        "--api-key",
        KEY,
    ]
    with (home / "log").open("wb") as log:
        command = [LLAMA_SERVER, "-m", SMALL_MODEL, *flags, "--jinja", "--chat-template", TEMPLATE]
        server = subprocess.Popen(command, env=clean_environment(home), stdout=log, stderr=log)

    def is_ready():
        assert server.poll() is None, (home / "log").read_text()[-2000:]
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success

    try:
        eventually(is_ready, "llama.cpp", 90)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


def refund(org, stream):
    """The arguments of the model's call."""
    with openai.OpenAI(base_url=f"{org.gate.proxy_url}/u/llama/v1", api_key=org.agent) as client:
        asked = {
            "model": "small",
            "messages": [{"role": "user", "content": "Call refund with the amount 5000. Answer in JSON."}],
            "tools": [{"type": "function", "function": {"name": "refund", "parameters": REFUND}}],
            "tool_choice": "required",
            "parallel_tool_calls": False,
            "temperature": 0,
            "max_tokens": 200,
        }
        if stream:
            with client.chat.completions.stream(**asked) as events:
                completion = events.get_final_completion()
        else:
            completion = client.chat.completions.create(**asked)
    return json.loads(completion.choices[0].message.tool_calls[0].function.arguments)


@pytest.mark.parametrize("stream", [False, True])
def test_as_an_upstream(llama, org, stream):
    def under(verdict):
        rule = {"tool": "refund", "arg_gt": {"amount": 1000}, "verdict": verdict, "summary": "too much"}
        org.set_policy(policy_of(rule) | {"streaming": "live"})

    flags = ("--kind", "openai", "--url", f"{llama}/v1", "--org", org.name, "--key-file", "-")
    org.gate.cli("upstreams", "add", "llama", *flags, stdin=KEY.encode())
    assert org.gate.cli("upstreams", "test", "llama", "--org", org.name).stdout.startswith("ok")
    under("allow")
    assert refund(org, stream) == {"amount": 5000}
    under("reject")
    with pytest.raises(openai.APIError, match="too much"):
        refund(org, stream)
    under("escalate")
    answer = in_background(lambda: refund(org, stream))
    org.decide(org.pending(1)[0], "approve")
    assert answer.result() == {"amount": 5000}
    answer = in_background(lambda: refund(org, stream))
    org.decide(org.pending(1)[0], "deny", reason="no invoice")
    with pytest.raises(openai.APIError, match="no invoice"):
        answer.result()
    assert {(row["upstream"], row["model"]) for row in org.audit(4)} == {("llama", "small")}


def test_as_the_judge_it_is_read_and_too_unsure_to_clear_a_call(llama, provider):
    flags = {"judge_protocol": "chat", "judge_url": llama, "judge_model": "small", "judge_timeout": "100s"}
    with Gate(provider, variables={"HOLDGATE_JUDGE_KEY": KEY}, **flags) as gate:
        org = gate.new_org(policy_of({"tool": "Bash.ls", "verdict": "judge"}))
        gate.api("PUT", "/judge", org.admin, 200, json={"mode": "decide"})
        call = {"harness": "claude-code", "tool": "Bash", "arguments": {"command": "ls"}, "attended": True}
        result = gate.api("POST", "/check", org.agent, 200, json=call).json()
    assert result["decision"] == "ask"
    assert result["judge"]["choice"] or "the answer letters got under" in result["judge"]["error"], result
    print(result["judge"])
