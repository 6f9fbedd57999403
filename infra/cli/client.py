"""How client commands reach the API."""

import json
import os
import ssl
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlencode, urlsplit

from cyclopts import Group, Parameter

from holdgate.infra import data_dir
from holdgate.infra.cli.output import print_json, read_text
from holdgate.infra.errors import UserError
from holdgate.infra.settings import http_url
from holdgate.schemas.text import visible

_DEFAULT_URL = "http://127.0.0.1:8452"
_TIMEOUT_S = 120
_SCOPES = "openid urn:zitadel:iam:org:projects:roles urn:zitadel:iam:user:resourceowner"


class UnreachableError(UserError):
    pass


class RefusedError(UserError):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(f"{detail} ({status})")
        self.status = status


def segment(text: str) -> str:
    if not text.strip("."):
        raise UserError(f"{text!r} is not an id")
    return quote(text, safe="")


@cache
def _warn_once(warning: str) -> None:
    """A command may make many requests, for pages or to resume a feed."""
    print(f"holdgate: warning: {visible(warning)}", file=sys.stderr, flush=True)


def _http_address(flag: str, text: str) -> str:
    try:
        return http_url(text)
    except ValueError:
        raise UserError(f"{flag}: {text.strip().rstrip('/')!r} is not an http or https address") from None


@Parameter(name="*", negative="", group=Group("Connection", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Client:
    url: Annotated[
        str | None, Parameter(alias=["--broker-url", "--controlplane"], env_var="HOLDGATE_URL")
    ] = None
    """The API's address. Default: that of a local `up`."""
    token_file: Annotated[Path | None, Parameter(env_var="HOLDGATE_TOKEN_FILE")] = None
    """A file with your key, unless the key itself is in HOLDGATE_TOKEN. Default: a local `up`'s admin token."""
    issuer: Annotated[str | None, Parameter(env_var="HOLDGATE_ISSUER")] = None
    """The identity provider that gives a service account its token."""
    key_file: Annotated[Path | None, Parameter(alias="--zitadel-key", env_var="HOLDGATE_KEY_FILE")] = None
    """That service account's JSON key file."""
    issuer_scopes: Annotated[str, Parameter(env_var="HOLDGATE_ISSUER_SCOPES", show_default=False)] = _SCOPES
    """Asked for with that token. Default: openid, and Zitadel's for roles and organisation."""
    ca_cert: Annotated[Path | None, Parameter(env_var="HOLDGATE_CA_CERT")] = None
    """The authority that signed the certificates of the API and the issuer."""
    data_dir: Annotated[Path | None, Parameter(env_var="HOLDGATE_DATA_DIR")] = None
    """Of the local `up` to use, where there are several."""
    json: bool = False
    """Print the API's answer as JSON."""

    def call(
        self, method: str, path: str, body: Any = None, if_match: str | None = None, **query: Any
    ) -> Any:
        if if_match is not None and not (if_match and if_match.isascii() and if_match.isprintable()):
            raise UserError("--if-match takes the etag that --json shows, or a policy's version")
        headers = {"if-match": if_match} if if_match else None
        with self.open(method, path, body, headers, **query) as response:
            try:
                return json.load(response)
            except (ValueError, OSError, HTTPException):
                raise UserError(
                    f"{self.address()} did not answer with JSON: is that the API's port?"
                ) from None

    def pages(self, path: str, limit: int, **query: Any) -> Any:
        """Up to `limit` items, over as many pages as that takes."""
        page = self.call("GET", path, limit=min(limit, 1000), **query)
        items = page["items"]
        while page["next"] and len(items) < limit:
            page = self.call("GET", path, limit=min(limit - len(items), 1000), cursor=page["next"], **query)
            items += page["items"]
        if page["next"] and not self.json:
            print(f"Showing the first {len(items)}: see --limit.", file=sys.stderr)
        return {"items": items, "next": page["next"]}

    def printed(self, answer: Any) -> bool:
        """Prints the answer if JSON was asked for."""
        if self.json:
            print_json(answer)
        return self.json

    def open(
        self,
        method: str,
        path: str,
        body: Any = None,
        headers: dict[str, str] | None = None,
        timeout_s: float = _TIMEOUT_S,
        **query: Any,
    ) -> HTTPResponse:
        """Follows no redirect, which would carry the key elsewhere."""
        address = self.address()
        given = {
            name: "true" if value is True else value
            for name, value in query.items()
            if value is not None and value is not False
        }
        headers = {"authorization": f"Bearer {self.token()}", **(headers or {})}
        if body is not None and not isinstance(body, bytes):
            body, headers["content-type"] = json.dumps(body).encode(), "application/json"
        try:
            connection = self._connection(address, timeout_s)
            target = f"{urlsplit(address).path}/api/v1{path}?{urlencode(given, errors='replace')}"
            connection.request(method, target.rstrip("?"), body, headers)
            response = connection.getresponse()
        except ssl.SSLCertVerificationError as error:
            raise UserError(
                f"the certificate of {address} is not trusted ({error.verify_message}): see --ca-cert"
            ) from None
        except (OSError, HTTPException) as error:
            cause = getattr(error, "strerror", None) or error
            raise UnreachableError(
                f"cannot reach Holdgate at {address}: {cause}. Is it running? See --url"
            ) from None
        with suppress(ValueError, TypeError):  # whatever answers may not be Holdgate
            for warning in json.loads(response.getheader("x-holdgate-warnings", "[]")):
                _warn_once(str(warning))
        if response.status >= 300:
            try:
                detail = json.load(response)["detail"]
            except (ValueError, KeyError, TypeError, OSError):
                detail = f"{address} answered {response.reason}"
            raise RefusedError(response.status, detail)
        return response

    def address(self) -> str:
        local = None if self.url else data_dir.find_endpoint(self.data_dir)
        return _http_address("--url", self.url or (local.url if local else _DEFAULT_URL))

    def token(self) -> str:
        if self.issuer or self.key_file:
            source, token = "the identity provider's answer", self._service_account_token()
        elif not self.token_file and (token := os.environ.get("HOLDGATE_TOKEN", "").strip()):
            source = "HOLDGATE_TOKEN"
        else:
            file = self.token_file or self._local_admin_token()
            source, token = str(file), read_text(file, 64 * 1024).strip()
        if not (token and token.isascii() and token.isprintable()):
            raise UserError(f"{source} does not hold a key: expected one line of plain text")
        return token

    def _service_account_token(self) -> str:
        from holdgate.infra.cli.service_account import access_token

        if not (self.issuer and self.key_file):
            raise UserError("a service account needs both --issuer and --key-file")
        if self.token_file:
            raise UserError("give --token-file or a service account, not both")
        issuer = _http_address("--issuer", self.issuer)
        return access_token(issuer, self.key_file, self.issuer_scopes, self._connection)

    def _local_admin_token(self) -> Path:
        """Never offered to any address but that server's own, unless its directory was named."""
        local = data_dir.find_endpoint(self.data_dir)
        if self.data_dir and (local or self.url):
            return self.data_dir / data_dir.ADMIN_TOKEN
        if local and local.url == self.address().replace("//localhost:", "//127.0.0.1:"):
            return local.data_dir / data_dir.ADMIN_TOKEN
        if self.url:
            raise UserError(f"no key for {self.url}: give --token-file or HOLDGATE_TOKEN")
        raise UnreachableError(
            "no local Holdgate is running: start `holdgate up`, or give --url and --token-file"
        )

    def _connection(self, address: str, timeout_s: float = _TIMEOUT_S) -> HTTPConnection:
        parts = urlsplit(address)
        if parts.scheme == "http":
            return HTTPConnection(parts.hostname or "", parts.port, timeout=timeout_s)
        try:
            context = ssl.create_default_context(cafile=self.ca_cert)
        except OSError as error:
            raise UserError(f"cannot load --ca-cert {self.ca_cert}: {error.strerror}") from None
        return HTTPSConnection(parts.hostname or "", parts.port, timeout=timeout_s, context=context)


LOCAL = Client()
