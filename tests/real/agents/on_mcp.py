"""The official Python client, or an agent of openai-agents. Its arguments are which, a server as JSON, and work."""

import asyncio
import json
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


async def as_client(server, calls):
    if "url" in server:
        http = httpx2.AsyncClient(headers=server["headers"], timeout=httpx2.Timeout(30, read=300))
        target = streamable_http_client(server["url"], http_client=http)
    else:
        target = StdioServerParameters(**server)
    async with Client(target) as client:
        print(json.dumps([tool.name for tool in (await client.list_tools()).tools]))
        for arguments in json.loads(calls):
            print(json.dumps((await client.call_tool("write_file", arguments)).content[0].text))


async def as_agent(server, prompt):
    from agents import Agent, Runner
    from agents.mcp import MCPServerStdio, MCPServerStreamableHttp

    kind = MCPServerStreamableHttp if "url" in server else MCPServerStdio
    async with kind(server, client_session_timeout_seconds=60) as files:
        print(
            (
                await Runner.run(Agent(name="agent", model="scripted", mcp_servers=[files]), prompt)
            ).final_output
        )


kind, server, work = sys.argv[1:]
asyncio.run({"client": as_client, "agent": as_agent}[kind](json.loads(server), work))
