"""The messages between one client and its server. No call reaches the server before the gate has released it."""

import re
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from holdgate.engine.mcp.answers import Run, ServerError, end_of_task, read_answer, run_of, screened_keys
from holdgate.engine.mcp.messages import (
    CALL,
    CANCELLED,
    INVALID_REQUEST,
    OF_ONE_TASK,
    Id,
    Message,
    MessageError,
    Object,
    error_answer,
    failure,
    progress,
    read_message,
)
from holdgate.engine.mcp.stopped import Stopped
from holdgate.infra.errors import UserError
from holdgate.infra.wrap.gate import Gate
from holdgate.infra.wrap.lines import LineWriter
from holdgate.schemas.text import visible

_LIKE_A_MESSAGE = re.compile(rb'[\[\s]*\{\s*"(?:jsonrpc|id|result|error)"')
_MOST_OPEN = 256
_MOST_TASKS = 10_000
_FIRST_PROGRESS_S = 0.5
_NOISE_CHARACTERS = 2000


@dataclass(slots=True, eq=False)
class _Open:
    """A request that has no answer yet."""

    request: Message
    opened_at: float = field(default_factory=monotonic)
    sent_at: float = 0
    receipt: str = ""
    progress_count: int = 0


class Session:
    def __init__(
        self, name: str, gate: Gate, limits: dict[str, int], client: LineWriter, server: LineWriter
    ) -> None:
        self.client_has_left = False
        self._name = name
        self._gate = gate
        self._limits = limits
        self._client = client
        self._server = server
        self._lock = threading.Lock()
        self._open: dict[Id, _Open] = {}
        self._tasks: dict[str, _Open] = {}
        self._errands: set[threading.Thread] = set()
        self._heard_at = 0.0

    def is_asking(self) -> bool:
        return any(not each.sent_at for each in self._snapshot())

    def is_waiting_for_server(self) -> bool:
        return any(
            each.sent_at and each.request.method != "subscriptions/listen" for each in self._snapshot()
        )

    def is_reporting(self) -> bool:
        return bool(self._errands)

    def from_client(self, line: bytes | None) -> None:
        try:
            if line is None:
                raise MessageError(
                    INVALID_REQUEST, f"the message is over the limit of {self._limits['max_message']} bytes"
                )
            message = read_message(line)
            opened = self._register(message)
        except MessageError as error:
            self._client.write(error_answer(error))
            return
        if opened and message.method == CALL:
            threading.Thread(target=self._call, args=(opened,), daemon=True).start()
        elif message.method != CANCELLED or self._cancel(message.params.get("requestId")):
            self._server.write(line)

    def from_server(self, line: bytes | None) -> None:
        try:
            if line is None:
                raise ServerError(
                    f"sent a message over the limit of {self._limits['max_message']} bytes (--max-body)"
                )
            answer = read_answer(line)
        except ServerError as error:
            if line is None or _LIKE_A_MESSAGE.match(line):  # it may have been the answer to any of them
                self.fail_all(str(error), only_sent=True)
            else:  # some servers log to their standard output
                _warn(f"{self._name} printed: {line[:_NOISE_CHARACTERS].decode(errors='replace')}")
            return
        if "method" in answer or ("error" in answer and answer.get("id") is None):
            self._heard_at = monotonic()
            self._client.write(line)
        elif (opened := self._find(answer.get("id"))) and opened.sent_at and self._close(opened):
            self._answer(opened, answer, line)

    def tick(self) -> None:
        now, timeout_s = monotonic(), self._limits["timeout_ms"] / 1000
        for opened in self._snapshot():
            if not opened.sent_at:
                self._tell_waiting(opened, now)
            elif (
                now - max(opened.sent_at, self._heard_at) > timeout_s
                and opened.request.method != "subscriptions/listen"
            ):
                self._fail(opened, f"sent no message for {timeout_s:g} s (--mcp-timeout)")

    def fail_all(self, what: str, only_sent: bool = False) -> None:
        for opened in self._snapshot():
            if opened.sent_at or not only_sent:
                self._fail(opened, what)

    def _register(self, message: Message) -> _Open | None:
        if message.id is None:
            return None
        with self._lock:
            if message.id in self._open:
                raise MessageError(INVALID_REQUEST, "a request with this id is still open")
            if len(self._open) >= _MOST_OPEN:
                raise MessageError(
                    INVALID_REQUEST, f"at most {_MOST_OPEN} requests may be open at once", message.id
                )
            opened = self._open[message.id] = _Open(
                message, sent_at=0 if message.method == CALL else monotonic()
            )
        return opened

    def _call(self, opened: _Open) -> None:
        call = opened.request
        try:
            cleared = self._gate.clear(call, self._limits["wait_ms"])
        except UserError as error:
            cleared = Stopped.because("", "refused", str(error))._asdict()
        if not cleared.get("receipt"):
            if self._close(opened):
                self._client.write(Stopped(cleared["id"], cleared["status"], cleared["text"]).answer_to(call))
            return
        sent = call.masked(cleared["masked"]) if cleared["masked"] else call
        with self._lock:
            opened.receipt = cleared["receipt"]
            if self._find(call.id) is opened and not (self.client_has_left and cleared["held"]):
                opened.sent_at = monotonic()
        if opened.sent_at:
            self._server.write(sent.raw)
        else:
            self._close(opened)
            self._report(opened, Run("not_sent"))

    def _cancel(self, id: Any) -> bool:
        """Whether the server needs to hear of it. The gate is told first, so that it knows before any later call."""
        opened = self._find(id)
        if opened and self._close(opened) and opened.sent_at:
            self._in_background(self._report, opened, Run("no_answer"))
            return True
        if type(id) in (str, int):
            try:
                self._gate.cancel(id)
            except UserError as error:
                _warn(f"a cancellation was not recorded: {error}")
        return False

    def _answer(self, opened: _Open, answer: Object, line: bytes) -> None:
        request = opened.request
        if opened.receipt:
            run = run_of(answer)
            if run.ending == "task" and len(self._tasks) < _MOST_TASKS:
                self._tasks[str(run.handle)] = _Open(request, sent_at=monotonic(), receipt=opened.receipt)
            if run.ending == "input_required":  # the gate must know before the next round comes
                self._report(opened, run)
            else:
                self._in_background(self._report, opened, run)
        elif request.method in OF_ONE_TASK:
            execution = end_of_task(answer, request.method)
            if execution and (task := self._tasks.pop(str(request.params.get("taskId")), None)):
                self._in_background(self._report, task, Run("result" if execution == "ran" else "tool_error"))
        elif screened_keys(answer, request.method) not in ([], ["tasks"]):
            try:
                line = self._gate.screened(line, request)
            except UserError as error:
                line = failure(request, f"Holdgate: {error}")
        self._client.write(line)

    def _tell_waiting(self, opened: _Open, now: float) -> None:
        if (
            now - opened.opened_at
            > _FIRST_PROGRESS_S + opened.progress_count * self._limits["progress_ms"] / 1000
        ):
            opened.progress_count += 1
            if told := progress(opened.request, opened.progress_count, "Waiting for Holdgate's decision"):
                self._client.write(told)

    def _fail(self, opened: _Open, what: str) -> None:
        if not self._close(opened):
            return
        request, detail = opened.request, f"the MCP server {self._name} {what}"
        if request.method != CALL:
            self._client.write(failure(request, f"Holdgate: {detail}"))
        elif opened.sent_at:
            self._in_background(self._report, opened, Run("no_answer"))
            self._client.write(Stopped.midway(detail).answer_to(request))
        else:
            self._client.write(Stopped.because("", "refused", detail).answer_to(request))

    def _report(self, opened: _Open, run: Run) -> None:
        if opened.receipt:
            took_ms = round((monotonic() - opened.sent_at) * 1000) if opened.sent_at else 0
            try:
                self._gate.report(opened.receipt, run, took_ms)
            except UserError as error:
                _warn(f"a call's outcome stays unknown in the audit: {error}")

    def _in_background(self, work: Callable[..., None], *arguments: Any) -> None:
        def run() -> None:
            try:
                work(*arguments)
            finally:
                self._errands.discard(thread)

        thread = threading.Thread(target=run, daemon=True)
        self._errands.add(thread)
        thread.start()

    def _find(self, id: Any) -> _Open | None:
        return self._open.get(id) if type(id) in (str, int) else None

    def _close(self, opened: _Open) -> bool:
        """True for only one caller, who then answers the client."""
        with self._lock:
            if (id := opened.request.id) is None or self._open.get(id) is not opened:
                return False
            del self._open[id]
            return True

    def _snapshot(self) -> list[_Open]:
        with self._lock:
            return list(self._open.values())


def _warn(text: str) -> None:
    print(f"holdgate: {visible(text)}", file=sys.stderr, flush=True)
