"""One destination's connections, which it shares with no other."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import aiohttp

from holdgate.streams.addresses import AddressGuard, AddressRefusedError
from holdgate.streams.outbound import GuardedResolver, client_session, forward_proxy_fault

_TIMEOUT_S = 15
_LONGEST_REST_S = 300


class DeliveryError(Exception):
    """The message is shown and logged, so it holds nothing of a request and no free text of an answer."""

    def __init__(self, cause: str, rest_s: int = 0) -> None:
        """`rest_s` is how long the destination asked to be left alone."""
        super().__init__(cause)
        self.rest_s = rest_s


class GoneError(DeliveryError):
    """The destination wants nothing more."""


class Poster:
    def __init__(self, guard: AddressGuard, platform_url: str | None = None) -> None:
        """Only an address that the platform chose, given as `platform_url`, is reached through a forward proxy.

        A proxy looks a name up by itself, so the guard would not see where an org's webhook really went.
        """
        self._guard = guard
        self._resolver = GuardedResolver(guard)
        self._session = client_session(
            platform_url,
            connector=aiohttp.TCPConnector(resolver=self._resolver),
            timeout=aiohttp.ClientTimeout(total=_TIMEOUT_S),
            headers={"Accept-Encoding": "identity", "User-Agent": "holdgate"},
            auto_decompress=False,
        )

    @asynccontextmanager
    async def post(
        self, url: str, body: bytes, headers: Mapping[str, str]
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Gives a 2xx answer, and raises DeliveryError for all else. A redirect is not followed."""
        headers = {"Content-Type": "application/json; charset=utf-8", **headers}
        try:
            # An IP literal never meets the resolver, and the platform may allow less than it did at save.
            target = self._guard.checked_url(url)
            async with self._session.post(
                target, data=body, headers=headers, allow_redirects=False
            ) as answer:
                if not 200 <= answer.status < 300:
                    raise _failure(answer)
                yield answer
        except AddressRefusedError as error:
            raise DeliveryError(str(error)) from None
        except TimeoutError:
            raise DeliveryError(f"no answer in {_TIMEOUT_S} s") from None
        except (aiohttp.ClientError, OSError) as error:
            cause = forward_proxy_fault(error) or type(error).__name__
            raise DeliveryError(f"the connection failed ({cause})") from None

    async def aclose(self) -> None:
        await self._session.close()
        await self._resolver.close()


def _failure(answer: aiohttp.ClientResponse) -> DeliveryError:
    asked = answer.headers.get("Retry-After", "")[:9]
    rest_s = min(int(asked), _LONGEST_REST_S) if asked.isdecimal() else 0
    return (GoneError if answer.status == 410 else DeliveryError)(f"answered {answer.status}", rest_s)
