"""Who is calling, and what credential goes to the provider."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from holdgate.engine.directory import AccessKey
from holdgate.proxy.http.exchange import Exchange
from holdgate.schemas.problems import RefusalError
from holdgate.schemas.verdicts import Agent
from holdgate.streams.clock import now_ms
from holdgate.streams.crypto.access_keys import PREFIX
from holdgate.streams.projections.control import Control

_KEY_HEADERS = (b"x-api-key", b"authorization", b"api-key", b"x-goog-api-key")
"""Where clients put their API key, be it Holdgate's or the provider's."""

_AWS_SIGNATURE = re.compile(rb"AWS4-[\w-]+ +Credential=([^/, ]*)")
"""An AWS client sends only its access key's id and its session token. Either may be the Holdgate key."""

_PREFIX = PREFIX.encode()
# Every provider and gateway has its own names for a credential, so they are known by their words.
_CREDENTIAL_NAME = re.compile(
    rb"(?:key|token)(?:[-_.]?id)?$|api[-_.]?key|secret|passw|credential|cookie|signature|assertion|authoriz|authentic"
    rb"|(?:^|[-_.])(?:o?auth|bearer|jwt|dpop|sig|pwd)(?:$|[-_.])"
)
_NOT_A_CREDENTIAL_NAME = re.compile(rb"(?:idempotency|cache|routing|partition)[-_.]?key$|page[-_.]?token$")
_CREDENTIAL_STARTS = (b"bearer ", b"basic ", b"sk-", _PREFIX)
_REMEMBERED_NAME_BYTES = 64


class AgentCredentials(NamedTuple):
    agent: Agent
    key: AccessKey
    secret: bytes
    own_credential: bool
    """The agent brought a provider credential, so no stored one is sent. A signature is none: it is for the proxy."""


def is_credential(name: bytes, value: bytes) -> bool:
    """Whether a header or query parameter looks like one. `name` is in lower case."""
    named = _names_a_credential if len(name) <= _REMEMBERED_NAME_BYTES else _names_a_credential.__wrapped__
    return named(name) or value[:8].lower().startswith(_CREDENTIAL_STARTS)


@lru_cache(maxsize=1024)
def _names_a_credential(name: bytes) -> bool:
    return bool(_CREDENTIAL_NAME.search(name)) and not _NOT_A_CREDENTIAL_NAME.search(name)


def without_credentials(query: str) -> str:
    """The other parameters stay exactly as they were written."""

    def is_kept(parameter: str) -> bool:
        name, _, value = parameter.replace("+", " ").partition("=")
        return not is_credential(unquote_to_bytes(name).lower(), unquote_to_bytes(value))

    return "&".join(filter(is_kept, query.split("&")))


def identify(exchange: Exchange, control: Control) -> AgentCredentials:
    beside = None
    credentials, signed = [], []
    for name, value in exchange.headers:
        if name == b"x-holdgate-key":
            beside = value
        elif name == b"x-amz-security-token":
            signed.append(value)
        elif value.startswith(b"AWS4-") and (signature := _AWS_SIGNATURE.match(value)):
            signed.append(signature[1])
        elif name in _KEY_HEADERS and value:
            credentials.append(value[7:].strip() if value[:7].lower() == b"bearer " else value)
    ours = [credential for credential in credentials + signed if credential.startswith(_PREFIX)]
    if beside is None and not (credentials or ours):
        if signed:
            raise RefusalError(401, "no Holdgate key: give it to the AWS client as its access key id")
        raise RefusalError(401, "no Holdgate key: send it as x-api-key, a bearer token or x-holdgate-key")
    secret = beside if beside is not None else (ours or credentials)[0]
    key = control.key_for(secret)
    if key is None:
        raise RefusalError(401, f"unknown Holdgate key{control.directory.doubt_about_unknown_key()}")
    if refusal := key.refusal(now_ms()):
        raise RefusalError(401, refusal)
    if key.created.role not in ("agent", "admin"):
        raise RefusalError(
            403, f"the proxy needs an agent's key, and this one has the role {key.created.role}"
        )
    if exchange.query and secret in unquote_to_bytes(exchange.query):
        raise RefusalError(400, "the Holdgate key is in the query, which would go to the provider")
    return AgentCredentials(
        key.agent, key, secret, own_credential=beside is not None and bool(credentials) and not ours
    )
