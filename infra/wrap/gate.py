"""What `wrap` asks the API. Each request raises UserError unless it gets a whole answer."""

import json
import os
import secrets
from http.client import HTTPException
from typing import Any

from holdgate.engine.mcp.answers import Run
from holdgate.engine.mcp.messages import Message
from holdgate.infra.cli.client import Client, segment
from holdgate.infra.errors import UserError
from holdgate.schemas.conversation import SESSION_HEADER, USER_HEADER

_PATIENCE_S = 30
"""Beyond any wait for a person."""


class Gate:
    def __init__(self, client: Client, name: str, session: str, user: str) -> None:
        self._client = client
        self._path = f"/mcp/{segment(name)}/local"
        self._query = {"cwd": os.getcwd(), "connection": secrets.token_hex(16)}
        ids = {SESSION_HEADER: session, USER_HEADER: user}
        self._headers = {
            name: id.encode(errors="replace").decode("latin-1") for name, id in ids.items() if id
        }

    def limits(self) -> dict[str, int]:
        return dict(self._ask("GET", ""))

    def clear(self, call: Message, wait_ms: int) -> dict[str, Any]:
        return dict(self._ask("POST", "/call", call.raw, wait_ms / 1000, wait_ms=wait_ms))

    def cancel(self, request_id: str | int) -> None:
        self._ask("POST", "/cancel", {"request_id": request_id})

    def report(self, receipt: str, run: Run, duration_ms: int) -> None:
        state = run.handle if run.ending == "input_required" else None
        self._ask(
            "POST",
            "/report",
            {"receipt": receipt, "ending": run.ending, "duration_ms": duration_ms, "state": state},
        )

    def screened(self, answer: bytes, request: Message) -> bytes:
        shown = self._ask(
            "POST", "/screen", answer, of=request.method, further=bool(request.params.get("cursor"))
        )
        return json.dumps(shown, separators=(",", ":")).encode()

    def _ask(self, method: str, path: str, body: Any = None, wait_s: float = 0, **query: Any) -> Any:
        with self._client.open(
            method, self._path + path, body, self._headers, wait_s + _PATIENCE_S, **self._query, **query
        ) as response:
            try:
                return json.load(response)
            except (ValueError, OSError, HTTPException):
                raise UserError(f"{self._client.address()} gave no whole answer in JSON") from None
