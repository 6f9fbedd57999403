"""What a client may see of a server's tools, instructions and tasks."""

import asyncio
from collections.abc import Iterator
from typing import Any

from holdgate.engine.budget import Budget
from holdgate.engine.mcp.answers import ServerError, definitions_of, instructions_of, unpacked
from holdgate.engine.mcp.messages import Object
from holdgate.engine.policybook import UnusablePolicyError
from holdgate.schemas.commands import CheckTickets, ReadTool, ReportTask, SeeTools
from holdgate.schemas.mcp import Definition, Execution, Page
from holdgate.schemas.problems import RefusalError
from holdgate.streams.clock import new_id
from holdgate.streams.mcp.calls import Link
from holdgate.streams.services import Services

_COMMAND_BYTES = 400 * 1024
"""Of names, digests and definitions. With one definition more, it fits the smallest record that a log may have."""
_MOST_TASKS = 5000
_TOOLS_A_TURN = 50


class Screen:
    """Each method may raise ServerError, RefusalError or LogUnavailableError, and the client then sees nothing."""

    def __init__(self, services: Services, link: Link) -> None:
        self._services = services
        self._sender = services.sender
        self._link = link

    async def screened(self, result: Object, keys: list[str], page: Page) -> Object:
        """The same object where nothing is taken out or changed."""
        shown = dict(result)
        if "tools" in keys:
            shown["tools"] = await self._tools(result, page)
        opening: Page = "unasked" if page == "unasked" else "instructions"
        if "instructions" in keys and await self._withheld([instructions_of(result)], opening, False):
            shown.pop("instructions", None)
        if "tasks" in keys:
            shown["tasks"] = await self._own_tasks(result.get("tasks"))
        if "cacheScope" in shown and (shown != result or keys != ["instructions"]):
            shown["cacheScope"] = "private"
        return result if shown == result else shown

    async def pinned_schema(self, tool: str) -> Any:
        reply = await self._sender.ask(ReadTool(**self._command(), server=self._link.server, tool=tool))
        definition = unpacked(reply.note) if reply.note else None
        return definition.get("inputSchema") if isinstance(definition, dict) else None

    async def foreign_tasks(self, ids: list[Any]) -> set[int]:
        """The positions of those that this key did not make."""
        if len(ids) > _MOST_TASKS:
            raise RefusalError(400, f"one message may name at most {_MOST_TASKS} tasks")
        reply = await self._sender.ask(CheckTickets(**self._command(), keys=list(map(self._ticket_of, ids))))
        return {each.call for each in reply.refused_calls}

    def report_task(self, id: Any, execution: Execution) -> None:
        agent, ticket = self._link.agent, self._ticket_of(id)
        self._sender.tell(ReportTask(**self._command(), agent=agent, ticket=ticket, execution=execution))

    def _ticket_of(self, id: Any) -> str:
        return self._services.mcp.keyed(self._link, "task", id) if isinstance(id, str) else ""

    def _command(self) -> dict[str, Any]:
        return {"id": new_id(), "org": self._link.agent.org, "not_after": self._sender.not_after()}

    async def _own_tasks(self, tasks: Any) -> list[Object]:
        if not (isinstance(tasks, list) and all(isinstance(task, dict) for task in tasks)):
            raise ServerError("did not answer with a list of tasks")
        foreign = await self.foreign_tasks([task.get("taskId") for task in tasks])
        return [task for position, task in enumerate(tasks) if position not in foreign]

    async def _tools(self, result: Object, page: Page) -> list[Object]:
        definitions = await asyncio.to_thread(definitions_of, result.get("tools"))
        hidden = await self._withheld(definitions, page, bool(result.get("nextCursor")))
        agent, budget = self._link.agent, Budget()
        try:
            policy = self._services.control.policies.in_force(agent)
        except UnusablePolicyError as error:
            raise RefusalError(503, str(error), "unavailable") from None
        if policy:
            for count, each in enumerate(definitions, 1):
                if policy.always_rejects(self._link.server.name, each.name, agent, budget):
                    hidden.add(each.name)
                if count % _TOOLS_A_TURN == 0:
                    await asyncio.sleep(0)
        return [tool for tool in result["tools"] if tool["name"] not in hidden]

    async def _withheld(self, definitions: list[Definition], page: Page, has_more: bool) -> set[str]:
        """Nearly always the decider knows them all, so at first it is sent only their digests."""
        withheld: set[str] = set()
        batches = list(_batches(definitions))
        for position, batch in enumerate(batches):
            for sent in ([each.model_copy(update={"packed": b""}) for each in batch], batch):
                command = SeeTools(
                    **self._command(),
                    agent=self._link.agent,
                    server=self._link.server,
                    definitions=sent,
                    page="further" if position and page == "first" else page,
                    has_more=has_more or position + 1 < len(batches),
                )
                if (reply := await self._sender.ask(command)).status != "unstored":
                    break
            if reply.status != "done":
                raise RefusalError(429, reply.detail, reply.fault)
            withheld |= {batch[each.call].name for each in reply.refused_calls}
        return withheld


def _batches(definitions: list[Definition]) -> Iterator[list[Definition]]:
    """At least one."""
    batch: list[Definition] = []
    size = 0
    for each in definitions:
        if size > _COMMAND_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(each)
        size += 8 * len(each.name) + len(each.digest) + len(each.packed)
    yield batch
