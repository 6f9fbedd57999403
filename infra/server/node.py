"""One process and the roles that it plays, started in order and stopped in reverse."""

import asyncio
import gc
from collections.abc import Callable, Collection, Coroutine
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, Literal

import structlog

from holdgate.api.audit.store import AuditStore
from holdgate.infra import data_dir
from holdgate.infra.server.audit import open_database
from holdgate.infra.server.configs import (
    gatekeeper_config,
    judge_config,
    mcp_config,
    notify_config,
    proxy_config,
)
from holdgate.infra.server.listener import Listener
from holdgate.infra.server.storage import Storage, open_storage
from holdgate.infra.settings import Settings
from holdgate.proxy.app import Proxy
from holdgate.schemas.generations import require_generation
from holdgate.streams.buffers import BufferBudget
from holdgate.streams.clickhouse.projector import Projector
from holdgate.streams.commands.gatekeeper import Gatekeeper
from holdgate.streams.commands.sender import Sender
from holdgate.streams.commands.topics import CommandTopics
from holdgate.streams.commands.transport import Transport
from holdgate.streams.crypto.retention import keep_destroying
from holdgate.streams.generations import activation, keep_announcing
from holdgate.streams.held.store import HeldStore
from holdgate.streams.held.sweeper import Sweeper
from holdgate.streams.judge.worker import JudgeWorker
from holdgate.streams.log.interface import LogUnavailableError
from holdgate.streams.mcp.calls import McpCalls
from holdgate.streams.notify.notifier import Notifier
from holdgate.streams.projections.control_snapshots import ControlSnapshots
from holdgate.streams.services import Services
from holdgate.streams.telemetry import metrics, tracing
from holdgate.streams.worker.embedded import EmbeddedWorker

logger = structlog.get_logger()

RoleName = Literal["llmproxy", "api", "worker", "projector"]


class Node:
    def __init__(self, settings: Settings, roles: Collection[RoleName], set_up: bool) -> None:
        self.listeners: dict[RoleName, Listener] = {}
        self.failed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Fails with the error of a background task, which must end the process."""
        self._settings = settings
        self._roles = roles
        self._set_up = set_up
        self._stack = AsyncExitStack()
        self._phase = "starting: policies are not yet loaded"
        self._checks: list[Callable[[], list[str]]] = []
        self._budget = BufferBudget(settings.max_buffered)
        self._proxy: Proxy | None = None
        self._before_stop: list[Callable[[], None]] = []

    def troubles(self) -> list[str]:
        return [self._phase] if self._phase else [trouble for check in self._checks for trouble in check()]

    async def start(self) -> None:
        settings = self._settings
        self._listen()
        metrics.READY.set_function(lambda: not self.troubles())
        if settings.otlp_endpoint:
            service = f"holdgate-{next(iter(self._roles))}" if len(self._roles) == 1 else "holdgate"
            self._stack.callback(tracing.start(settings.otlp_endpoint, service))
        if self._set_up:
            data_dir.prepare(settings.directory)
            self._stack.enter_context(data_dir.exclusive(settings.directory))
        storage = await self._open_storage()
        if settings.kafka:
            self._spawn(keep_announcing(storage.log, self._roles))
        else:  # no other process can be using the embedded log
            await storage.control.write("holdgate", activation)
        self._checks.append(storage.log.troubles)
        audit = await self._start_audit(storage) if {"api", "projector"} & set(self._roles) else None
        if set(self._roles) != {"projector"}:
            await self._start_deciding(storage, audit)
        # What was built at start lives for ever, and walking it again would be most of the collector's work.
        gc.freeze()
        self._phase = ""

    async def _start_deciding(self, storage: Storage, audit: AuditStore | None) -> None:
        settings, directory = self._settings, storage.control.directory
        if settings.require_policy and {"llmproxy", "api"} & set(self._roles):
            require_generation(directory.generation, 2, "--require-policy")
        storage.keyring.lasting_key("digest")  # a wrong master key shows now, not at the first call
        self._spawn(storage.control.follow())
        self._spawn(storage.control.keep_forgetting())
        if {"api", "worker"} & set(self._roles):  # a proxy, which faces agents, needs no right to write them
            snapshots = ControlSnapshots(storage.control)
            await snapshots.save_if_due()
            self._spawn(snapshots.run())
        self._spawn(storage.keyring.follow())

        transport = Transport(
            await CommandTopics(storage.log, directory).opened() if settings.kafka else None
        )
        sender = Sender(transport, storage.control, storage.keyring, settings.command_timeout)
        held = HeldStore(storage.log, directory, storage.sealer)
        if {"llmproxy", "worker"} & set(self._roles):
            await held.sync()
            self._spawn(held.follow())
        if "worker" in self._roles:
            self._start_worker(storage, transport, sender, held)
        self._spawn(sender.run())
        self._stack.push_async_callback(sender.settle, 1.0)
        log, control, sealer = storage.log, storage.control, storage.sealer
        gatekeeper = Gatekeeper(gatekeeper_config(settings), log, control, sealer, sender)
        self._spawn(gatekeeper.holds.run())
        mcp = McpCalls(mcp_config(settings), gatekeeper)
        self._before_stop.append(mcp.shut_down)
        services = Services(log, control, storage.keyring, sealer, sender, gatekeeper, held, mcp)
        if "api" in self._roles and audit:
            await self._start_api(services, audit)
        if "llmproxy" in self._roles:
            self._proxy = self.listeners["llmproxy"].app = Proxy(
                proxy_config(settings), services, self._budget
            )
            self._stack.push_async_callback(self._proxy.close)

    async def _start_audit(self, storage: Storage) -> AuditStore:
        settings, projector = self._settings, None
        database = await self._stack.enter_async_context(open_database(settings))
        if "projector" in self._roles or not settings.clickhouse:
            projector = Projector(storage.log, database, settings.audit_retention)
            self._spawn(projector.run())
            if "projector" in self._roles:  # an API stays ready without it, or nobody could approve
                self._checks.append(projector.troubles)
        return AuditStore(database, projector, settings.audit_retention)

    async def drain(self) -> None:
        """The API stays up meanwhile, so that the last holds can still be decided."""
        if self._proxy:
            await self.listeners["llmproxy"].stop_accepting()
            await self._proxy.drain(self._settings.drain_timeout / 1000)

    async def stop(self) -> None:
        self._phase = "shutting down"
        for prepare in self._before_stop:
            prepare()
        await asyncio.gather(*(listener.stop() for listener in self.listeners.values()))
        await self._stack.aclose()

    def _listen(self) -> None:
        settings = self._settings
        ports: dict[RoleName, tuple[int | None, str]] = {
            "llmproxy": (settings.proxy_port, "--proxy-port"),
            "api": (settings.api_port, "--api-port"),
            "worker": (settings.worker_port, "--worker-port"),
            "projector": (None if "worker" in self._roles else settings.worker_port, "--worker-port"),
        }
        for role, (port, flag) in ports.items():
            if role in self._roles and port:
                self.listeners[role] = Listener(settings, role, port, flag, self.troubles)

    async def _open_storage(self) -> Storage:
        loop = asyncio.get_running_loop()
        give_up_at = loop.time() + self._settings.startup_timeout / 1000
        while True:
            try:
                return await self._stack.enter_async_context(open_storage(self._settings, self._set_up))
            except LogUnavailableError as error:
                if loop.time() > give_up_at:
                    raise
                if self._phase != (phase := f"policies are not yet loaded: {error}"):
                    self._phase = phase
                    logger.warning("waiting_for_log", cause=str(error))
                await asyncio.sleep(0.5)

    def _start_worker(self, storage: Storage, transport: Transport, sender: Sender, held: HeldStore) -> None:
        settings, log, control, keyring = self._settings, storage.log, storage.control, storage.keyring
        judge = JudgeWorker(judge_config(settings), storage.sealer, sender, settings.judge_concurrency)
        self._stack.push_async_callback(judge.close)
        self._spawn(keep_destroying(keyring, settings.argument_retention))
        notifier = Notifier(log, control, storage.sealer, notify_config(settings))
        sweeper = Sweeper(held, control, keyring, sender)
        if not settings.kafka:
            embedded = EmbeddedWorker(log, control, keyring, transport, judge)
            self._spawn(embedded.run())
            self._spawn(notifier.run(embedded.owned))
            self._spawn(sweeper.run(embedded.state_of))
            self._checks.append(embedded.troubles)
        else:
            from holdgate.streams.log.kafka import KafkaLog
            from holdgate.streams.worker.faust_app import FaustWorker

            assert isinstance(log, KafkaLog)
            worker = FaustWorker(log, control, keyring, transport, judge)
            self._spawn(worker.run())
            self._spawn(notifier.run(worker.owned))
            self._spawn(sweeper.run(worker.state_of))
            self._checks.append(worker.troubles)

    async def _start_api(self, services: Services, audit: AuditStore) -> None:
        from holdgate.api.app import build_api
        from holdgate.api.backend import Backend
        from holdgate.api.policies.replay_jobs import ReplayJobs
        from holdgate.infra.server.api_config import api_config
        from holdgate.infra.server.replay_process import replay_in_child
        from holdgate.streams.projections.approvals import LiveApprovals

        approvals = LiveApprovals(services.log, services.control)
        await approvals.load()
        self._spawn(approvals.follow())
        self._before_stop.append(approvals.subscribers.close)
        replays = ReplayJobs(partial(replay_in_child, self._settings))
        self._before_stop.append(replays.cancel_all)
        listener = self.listeners["api"]
        listener.app = build_api(
            Backend(api_config(self._settings), services, approvals, replays, audit), self._budget
        )
        self._stack.enter_context(
            data_dir.announced(data_dir.Endpoint(listener.url, self._settings.directory))
        )

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        task.add_done_callback(self._finished)
        self._stack.push_async_callback(_cancel, task)

    def _finished(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()) and not self.failed.done():
            self.failed.set_exception(error)


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task], timeout=4)
