"""The floor: `python -m tests.bench.bare_proxy PORT UPSTREAM` forwards on Holdgate's stack and parses nothing."""

import sys

import aiohttp
import uvicorn
import uvloop


async def serve(port, upstream):
    async def forward(scope, receive, send):
        body, more = b"", True
        while more:
            message = await receive()
            body, more = body + message.get("body", b""), message.get("more_body")
        async with http.request(scope["method"], upstream + scope["path"], data=body) as response:
            headers = [header for header in response.raw_headers if header[0] != b"transfer-encoding"]
            await send({"type": "http.response.start", "status": response.status, "headers": headers})
            more = True
            while more:
                chunk = await response.content.readany()
                more = not response.content.at_eof()
                await send({"type": "http.response.body", "body": chunk, "more_body": more})

    config = uvicorn.Config(
        forward,
        host="127.0.0.1",
        port=port,
        http="httptools",
        ws="none",
        lifespan="off",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
    )
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        await uvicorn.Server(config).serve()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1]), sys.argv[2]))
