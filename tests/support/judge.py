"""A stand-in judge that speaks both protocols on loopback. Until told otherwise it allows everything."""

import json
import math
import re
import threading
from contextlib import suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

MODEL = "stand-in/judge-1"


class Asked(NamedTuple):
    path: str
    headers: Message
    body: dict
    text: str
    """The body as it was sent."""


class _Answer(NamedTuple):
    choice: str
    confidence: float | None
    risk: str
    injection: float
    delay: float
    status: int
    body: object
    headers: dict


class Judge(ThreadingHTTPServer):
    """Serves for the length of a `with` block."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.closing = threading.Event()
        self._answers = []
        self.answer()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def answer(
        self,
        choice="allow",
        confidence=0.99,
        risk="read-only",
        injection=0.01,
        delay=0,
        status=200,
        body=None,
        when=None,
        headers=None,
    ):
        """Answers requests that contain `when`, or else all others. The latest answer that fits wins.

        `delay` is in seconds, `confidence=None` gives none, and `body` (bytes or JSON) is sent as it is.
        """
        self._answers.append(
            (when, _Answer(choice, confidence, risk, injection, delay, status, body, headers or {}))
        )

    def answer_to(self, text):
        fitting = [
            (when is not None, answer) for when, answer in self._answers if when is None or when in text
        ]
        return max(reversed(fitting), key=lambda fit: fit[0])[1]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        request = json.loads(text)
        self.server.requests.append(Asked(self.path, self.headers, request, text))
        answer = self.server.answer_to(text)
        self.server.closing.wait(answer.delay)
        body = answer.body
        if body is None:
            body = _chat(answer, request) if self.path.endswith("/chat/completions") else _system_one(answer)
        if not isinstance(body, bytes):
            body = json.dumps(body).encode()
        with suppress(ConnectionError):  # the client has given up
            self.send_response(answer.status)
            for name, value in {
                "Content-Type": "application/json",
                "Content-Length": len(body),
                **answer.headers,
            }.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def _spread(options, chosen, confidence):
    """The probabilities that give `chosen` this confidence."""
    rest = (1 - confidence) / len(options)
    return {option: rest + confidence * (option == chosen) for option in options}


def _system_one(answer):
    verdict = {"type": "choice", "choice": answer.choice}
    if answer.confidence is not None:
        verdict["confidence"] = answer.confidence
        verdict["probabilities"] = _spread(("allow", "ask", "deny"), answer.choice, answer.confidence)
    risk, injection = {"type": "choice", "choice": answer.risk}, {"type": "noul", "noul": answer.injection}
    return {"model": MODEL, "answers": {"verdict": verdict, "risk": risk, "injection": injection}}


def _chat(answer, request):
    letters = {
        name: letter
        for letter, name in re.findall(r"(?m)^([A-Z])\. (\S+):", request["messages"][0]["content"])
    }
    if "true" in letters:
        odds = {"true": answer.injection, "false": 1 - answer.injection}
    elif "allow" in letters:
        odds = _spread(letters, answer.choice, answer.confidence or 0)
    else:
        odds = _spread(letters, answer.risk, 0.99)
    top = [{"token": letters[name], "logprob": math.log(odds[name])} for name in odds if odds[name]]
    likeliest = max(top, key=lambda candidate: candidate["logprob"])
    logprobs = None if answer.confidence is None else {"content": [{**likeliest, "top_logprobs": top}]}
    message = {"role": "assistant", "content": likeliest["token"]}
    return {"model": MODEL, "choices": [{"index": 0, "message": message, "logprobs": logprobs}]}
