"""One small request of Holdgate's own to a remote, on a connection that is made for it."""

from collections.abc import Mapping

import aiohttp
from yarl import URL

from holdgate.streams.addresses import AddressGuard, AddressRefusedError
from holdgate.streams.outbound import GuardedResolver, client_session, forward_proxy_fault

TIMEOUT_S = 5
_ANSWER_BYTES = 1024 * 1024


async def ask_once(
    guard: AddressGuard | None, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
) -> tuple[int, bytes]:
    """The status, and the start of the body. With no `guard` the platform chose the address, so a forward proxy
    may carry it. Raises AddressRefusedError, or one of aiohttp's or the system's errors."""
    resolver = GuardedResolver(guard) if guard else None
    if guard:
        guard.checked_url(url)
    session = client_session(
        None if guard else url,
        connector=aiohttp.TCPConnector(resolver=resolver),
        timeout=aiohttp.ClientTimeout(total=TIMEOUT_S),
        auto_decompress=False,
        headers={"accept-encoding": "identity"},
    )
    try:
        async with (
            session,
            session.request(
                method, URL(url, encoded=True), headers=headers, data=body or None, allow_redirects=False
            ) as answer,
        ):
            data = b""
            while chunk := await answer.content.read(_ANSWER_BYTES - len(data)):
                data += chunk
            return answer.status, data
    finally:
        if resolver:
            await resolver.close()


def cause_of(error: aiohttp.ClientError | OSError | AddressRefusedError) -> str:
    """It holds nothing that the remote wrote."""
    if isinstance(error, AddressRefusedError):
        return str(error)
    if isinstance(error, TimeoutError):
        return "it timed out"
    cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
    return forward_proxy_fault(error) or f"the connection failed: {type(cause).__name__}"
