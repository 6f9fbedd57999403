"""Who is calling, and what credential goes to the provider."""

from typing import NamedTuple

from holdgate.engine.directory import AccessKey
from holdgate.proxy.exchange import Exchange
from holdgate.proxy.problems import RefusalError
from holdgate.schemas.verdicts import Agent
from holdgate.streams.access_keys import PREFIX
from holdgate.streams.clock import now_ms
from holdgate.streams.control import Control

CREDENTIAL_HEADERS = (b"x-api-key", b"authorization")

_PREFIX = PREFIX.encode()


class Caller(NamedTuple):
    agent: Agent
    key: AccessKey
    secret: bytes
    own_credential: bool
    """The agent brought a provider credential, and the server's key stays out of it."""


def identify(exchange: Exchange, control: Control) -> Caller:
    beside = None
    credentials = []
    for name, value in exchange.headers:
        if name == b"x-holdgate-key":
            beside = value
        elif name in CREDENTIAL_HEADERS and value:
            credentials.append(value[7:].strip() if value[:7].lower() == b"bearer " else value)
    ours = [credential for credential in credentials if credential.startswith(_PREFIX)]
    if beside is None and not credentials:
        raise RefusalError(401, "no Holdgate key: send it as x-api-key, a bearer token or x-holdgate-key")
    secret = beside if beside is not None else (ours or credentials)[0]
    key = control.key_for(secret)
    if key is None:
        raise RefusalError(401, "unknown Holdgate key")
    if refusal := key.refusal(now_ms()):
        raise RefusalError(401, refusal)
    if key.created.role not in ("agent", "admin"):
        raise RefusalError(
            403, f"the proxy needs an agent's key, and this one has the role {key.created.role}"
        )
    if exchange.query and secret.decode("latin-1") in exchange.query:
        raise RefusalError(400, "the Holdgate key is in the query, which would go to the provider")
    return Caller(
        key.agent, key, secret, own_credential=beside is not None and bool(credentials) and not ours
    )
