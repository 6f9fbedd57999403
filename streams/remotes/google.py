"""Access tokens for a Google service account, from google-auth. It is given no way to reach any other address."""

import asyncio
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from datetime import UTC
from typing import Any, NamedTuple

import aiohttp
from google.auth.exceptions import GoogleAuthError
from google.oauth2 import service_account

from holdgate.streams.addresses import AddressGuard, AddressRefusedError
from holdgate.streams.remotes.credentials import CredentialError, GoogleAccount
from holdgate.streams.remotes.requests import ask_once, cause_of

_SCOPES = ("https://www.googleapis.com/auth/cloud-platform",)
_GEMINI_SCOPE = "https://www.googleapis.com/auth/generative-language"
_EARLY_S = 300
_REST_S = 5
"""After a failure, for which every request gets the same error."""


class _Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    data: bytes


def library_credentials(account: GoogleAccount, for_gemini: bool = False) -> Any:
    scopes = (*_SCOPES, _GEMINI_SCOPE) if for_gemini else _SCOPES
    return service_account.Credentials.from_service_account_info(asdict(account), scopes=scopes)


class GoogleTokens:
    def __init__(self, account: GoogleAccount, guard: AddressGuard | None, for_gemini: bool) -> None:
        """With no `guard`, the platform chose the account."""
        self.token = ""
        self._account = account
        self._guard = guard
        self._for_gemini = for_gemini
        self._fetching: asyncio.Task[str] | None = None
        self._good_until = 0.0

    async def current(self) -> str:
        """Raises CredentialError. Any number of requests wait for one fetch."""
        if self._fetching is None or (self._fetching.done() and time.time() >= self._good_until):
            self._fetching = asyncio.create_task(self._fetch())
        if why_not := await asyncio.shield(self._fetching):
            raise CredentialError(f"its service account got no token ({why_not})")
        return self.token

    async def _fetch(self) -> str:
        """Returns why it failed, or nothing."""
        loop = asyncio.get_running_loop()
        # The library blocks. A thread of the loop's own could be kept from other orgs by a slow server.
        thread = ThreadPoolExecutor(1, "google-token")
        try:
            self.token, expires_at = await loop.run_in_executor(thread, self._refresh, loop)
            self._good_until = expires_at - min(_EARLY_S, (expires_at - time.time()) / 2)
            return ""
        except (aiohttp.ClientError, OSError, AddressRefusedError) as error:
            why_not = cause_of(error)
        except CredentialError as error:
            why_not = str(error)
        except (GoogleAuthError, ValueError, TypeError, AttributeError, OverflowError):
            why_not = "the answer of its token_uri has none"
        finally:
            thread.shutdown(wait=False)
        self._good_until = time.time() + _REST_S
        return why_not

    def _refresh(self, loop: asyncio.AbstractEventLoop) -> tuple[str, float]:
        def request(
            url: str, method: str = "GET", body: bytes = b"", headers: Any = None, **_: Any
        ) -> _Answer:
            if url != self._account.token_uri:
                raise CredentialError("google-auth asked for another address than its token_uri")
            asking = ask_once(self._guard, method, url, headers or {}, body)
            status, data = asyncio.run_coroutine_threadsafe(asking, loop).result(timeout=60)
            if status != 200:
                raise CredentialError(f"its token_uri answered {status}")
            return _Answer(status, {}, data)

        credentials = library_credentials(self._account, self._for_gemini)
        credentials.refresh(request)
        token, expiry = credentials.token, credentials.expiry
        if not (token.isascii() and token.isprintable()):
            raise ValueError
        return token, expiry.replace(tzinfo=UTC).timestamp() if expiry else time.time() + 2 * _EARLY_S
