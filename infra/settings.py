"""Server settings. Each is a flag and a HOLDGATE_* variable."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from cyclopts import Group, Parameter, Token, validators

from holdgate.infra.data_dir import MASTER_KEY, default_data_dir
from holdgate.schemas.durations import DAY_MS, parse_duration, parse_size


def _through(parse: Callable[[str], Any], metavar: str, show: Callable[[Any], str] = str) -> Parameter:
    def convert(_: object, tokens: Sequence[Token]) -> Any:
        return parse(tokens[0].value)

    return Parameter(converter=convert, metavar=metavar, show_default=show, n_tokens=1)


def _largest_unit(units: dict[str, int]) -> Callable[[int], str]:
    return lambda value: next(f"{value // size}{unit}" for unit, size in units.items() if value % size == 0)


def http_url(text: str) -> str:
    parts = urlsplit(text.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("not an http or https address")
    return text.strip().rstrip("/")


def _exact_url(text: str) -> str:
    http_url(text)
    if urlsplit(text).username is not None:
        raise ValueError(
            "give the client in --kafka-username and HOLDGATE_KAFKA_PASSWORD, not in the address"
        )
    return text.strip()


def _extensions(text: str) -> str:
    pairs = [pair.strip() for pair in text.split(",")]
    for pair in pairs:
        if not re.fullmatch(r"(?!auth=)[A-Za-z]+=[ -~]+", pair):
            raise ValueError(f"{pair!r} is not NAME=VALUE, with a name of letters other than auth")
    return ",".join(pairs)


def _servers(text: str) -> str:
    for server in text.split(","):
        host, _, port = server.strip().rpartition(":")
        if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 65536:
            raise ValueError(f"{server.strip()!r} is not HOST:PORT")
    return text


def _networks(text: str) -> str:
    return ",".join(str(ip_network(network.strip())) for network in text.split(","))


_DURATION = _through(
    parse_duration,
    "DURATION",
    _largest_unit({"d": DAY_MS, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}),
)
_SIZE = _through(parse_size, "SIZE", _largest_unit({"MiB": 1 << 20, "KiB": 1 << 10, "": 1}))
_URL = _through(http_url, "URL")
_PORT = Parameter(validator=validators.Number(gte=1, lte=65535))
_POSITIVE = Parameter(validator=validators.Number(gte=1))
_NO_DEFAULT = Parameter(show_default=False)

_STORAGE, _KAFKA, _LISTENING, _PROXY, _JUDGE, _LIMITS, _ACCESS = (
    Parameter(group=Group(name, sort_key=order))
    for order, name in enumerate(("Storage", "Kafka", "Listening", "Proxy", "Judge", "Limits", "Access"))
)
_NOTIFICATIONS = Parameter(group=Group("Notifications", sort_key=20))

MIB = 1 << 20


@Parameter(name="*", negative="")
@dataclass(frozen=True, kw_only=True)
class StorageSettings:
    data_dir: Annotated[Path | None, _STORAGE] = None
    """Where the embedded log, the admin token and the master key live. Default: ~/.local/share/holdgate."""
    master_key_file: Annotated[Path | None, _STORAGE] = None
    """Default: master.key in the data directory."""
    kafka: Annotated[str | None, _through(_servers, "HOST:PORT"), _NO_DEFAULT, _KAFKA] = None
    """Brokers, as HOST:PORT,... Without it, the log is embedded."""
    topic_prefix: Annotated[str, _KAFKA] = "holdgate"
    """Starts the name of each topic and of the workers' group."""
    partitions: Annotated[int, _POSITIVE, _KAFKA] = 12
    """For topics that are made now. It cannot change later."""
    replication_factor: Annotated[int | None, _POSITIVE, _KAFKA] = None
    """For topics that are made now. Default: 3, or as many brokers as there are."""
    kafka_max_message: Annotated[int, _SIZE, Parameter(validator=validators.Number(gte=MIB)), _KAFKA] = (
        8 * MIB
    )
    """The max.message.bytes of topics that are made now."""
    kafka_tls: Annotated[bool, _KAFKA] = False
    """Connect with TLS. Naming a certificate implies it."""
    kafka_ca_cert: Annotated[Path | None, _KAFKA] = None
    """The authority that signed the brokers' certificates."""
    kafka_client_cert: Annotated[Path | None, _KAFKA] = None
    """For mutual TLS."""
    kafka_client_key: Annotated[Path | None, _KAFKA] = None
    """For mutual TLS."""
    kafka_sasl_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] | None, _KAFKA
    ] = None
    """The password, or the OAuth client's secret, comes from HOLDGATE_KAFKA_PASSWORD."""
    kafka_username: Annotated[str | None, _KAFKA] = None
    """For SASL. With OAUTHBEARER, the client's id."""
    kafka_oauth_url: Annotated[str | None, _through(_exact_url, "URL"), _NO_DEFAULT, _KAFKA] = None
    """For OAUTHBEARER: the token endpoint."""
    kafka_oauth_scope: Annotated[str | None, _KAFKA] = None
    """Asked for with each token."""
    kafka_oauth_extensions: Annotated[
        str | None, _through(_extensions, "NAME=VALUE"), _NO_DEFAULT, _KAFKA
    ] = None
    """Sent to the broker with each token, as NAME=VALUE,..."""

    @property
    def directory(self) -> Path:
        return (self.data_dir or default_data_dir()).expanduser()

    @property
    def master_key_path(self) -> Path:
        return self.master_key_file or self.directory / MASTER_KEY


@Parameter(name="*", negative="")
@dataclass(frozen=True, kw_only=True)
class Settings(StorageSettings):
    clickhouse: Annotated[str | None, _URL, _NO_DEFAULT, _STORAGE] = None
    """A server for the audit, as https://USER@HOST:PORT/DATABASE. Without it, ClickHouse is embedded."""
    argument_retention: Annotated[int, _DURATION, _STORAGE] = 90 * DAY_MS
    """After this, a day's keys are destroyed, and its arguments with them."""
    audit_retention: Annotated[int | None, _DURATION, _NO_DEFAULT, _STORAGE] = None
    """After this, rows leave ClickHouse. Default: never."""

    host: Annotated[str, _LISTENING] = "127.0.0.1"
    """The address to listen on."""
    proxy_port: Annotated[int, _PORT, _LISTENING] = 8451
    """For agents."""
    api_port: Annotated[int, _PORT, _LISTENING] = 8452
    """For people and scripts."""
    public_url: Annotated[str | None, _URL, _NO_DEFAULT, _LISTENING] = None
    """The API's address as people's browsers reach it, for sign-in and for links."""
    worker_port: Annotated[int | None, _PORT, _LISTENING] = None
    """Health and metrics of a worker or projector that runs alone. Default: none."""
    tls_cert: Annotated[Path | None, _LISTENING] = None
    """Serve HTTPS with this certificate chain."""
    tls_key: Annotated[Path | None, _LISTENING] = None
    """The certificate's private key."""
    startup_timeout: Annotated[int, _DURATION, _LISTENING] = 20_000
    """How long to wait for Kafka at start. Requests get a 503 meanwhile."""
    drain_timeout: Annotated[int, _DURATION, _LISTENING] = 3000
    """How long a stopping proxy waits for its requests and holds before it stops. Holds stay open."""
    read_timeout: Annotated[int, _DURATION, _POSITIVE, _LISTENING] = 30_000
    """How long a client may take over a request's headers, or over each KiB of its body."""
    write_timeout: Annotated[int, _DURATION, _POSITIVE, _LISTENING] = 30_000
    """How long a client may leave its answer unread."""
    idle_timeout: Annotated[int, _DURATION, _POSITIVE, _LISTENING] = 75_000
    """How long a connection stays open between requests. A hold is not idle."""
    otlp_endpoint: Annotated[str | None, _URL, _NO_DEFAULT, _LISTENING] = None
    """An OpenTelemetry collector's OTLP/HTTP address, for traces."""
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _LISTENING] = "info"
    """Logs go to standard error, as JSON unless that is a terminal."""

    anthropic_upstream: Annotated[str, _URL, _PROXY] = "https://api.anthropic.com"
    """Its key comes from HOLDGATE_ANTHROPIC_KEY."""
    openai_upstream: Annotated[str, _URL, _PROXY] = "https://api.openai.com/v1"
    """Its key comes from HOLDGATE_OPENAI_KEY."""
    escalation_timeout: Annotated[int, _DURATION, _POSITIVE, _PROXY] = 300_000
    """How long a hold waits for a person, where its rule does not say."""
    inspection_disclosure: Annotated[Literal["detailed", "opaque"], _PROXY] = "detailed"
    """Whether an agent is told why policy refused it."""
    rejoin_window: Annotated[int, _DURATION, _PROXY] = 30_000
    """How long a hold waits for its agent to send the same request again."""
    max_refusals: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=20)), _PROXY] = 2
    """How many refusals the model is told of in one request, under `on_refusal: tell-model`."""
    hold_keepalive: Annotated[bool, _PROXY] = False
    """Answer a held stream with 200 at once, and ping it until it is decided."""
    keepalive_interval: Annotated[int, _DURATION, _POSITIVE, _PROXY] = 1000
    """Between those pings, the keepalives of a held stream under `streaming: live`, and a held MCP call's progress."""
    mcp_wait: Annotated[int, _DURATION, _PROXY] = 50_000
    """How long a held MCP call waits before its client is told to make it again."""
    mcp_timeout: Annotated[int, _DURATION, _POSITIVE, _PROXY] = 240_000
    """How long an MCP server may go without a message while it works on a call."""
    command_timeout: Annotated[
        int, _DURATION, Parameter(validator=validators.Number(gte=100, lte=60_000)), _PROXY
    ] = 5000
    """How long to wait for a worker's answer before refusing the call."""

    judge_url: Annotated[str, _URL, _JUDGE] = "https://openrouter.ai/api"
    """Its key comes from HOLDGATE_JUDGE_KEY. Nothing is sent until an org turns the judge on."""
    judge_model: Annotated[str, _JUDGE] = "typesafe/jev-1.14"
    """As that server names it."""
    judge_protocol: Annotated[Literal["systemone", "chat"], _JUDGE] = "systemone"
    """Chat is any OpenAI-compatible endpoint that gives log-probabilities."""
    judge_timeout: Annotated[int, _DURATION, _POSITIVE, _JUDGE] = 5000
    """After this, the call asks."""
    judge_concurrency: Annotated[int, _POSITIVE, _JUDGE] = 64
    """Requests to the judge at once, from one worker. One org gets at most half."""

    webhook_allow_private: Annotated[bool, _NOTIFICATIONS] = False
    """Let orgs' webhooks, upstreams and MCP servers reach any address, this machine's included."""
    webhook_allow_network: Annotated[str | None, _through(_networks, "CIDR"), _NO_DEFAULT, _NOTIFICATIONS] = (
        None
    )
    """Private networks that orgs' webhooks, upstreams and MCP servers may reach, as 10.1.0.0/16,..."""
    slack_url: Annotated[str, _URL, _NOTIFICATIONS] = "https://slack.com/api"
    """Nothing is sent until an org connects Slack."""
    notify_give_up: Annotated[int, _DURATION, _POSITIVE, _NOTIFICATIONS] = DAY_MS
    """A notification that is still undelivered after this is dropped."""

    max_body: Annotated[int, _SIZE, _POSITIVE, _LIMITS] = 32 * MIB
    """A governed request or response, before and after decompression."""
    max_arguments: Annotated[int, _SIZE, _POSITIVE, _LIMITS] = 8 * MIB
    """All the arguments in one response."""
    max_calls: Annotated[int, _POSITIVE, _LIMITS] = 1024
    """Calls in one response."""
    max_nesting: Annotated[int, Parameter(validator=validators.Number(gte=8, lte=190)), _LIMITS] = 128
    """Depth of a response's JSON."""
    max_policy: Annotated[int, _SIZE, _POSITIVE, _LIMITS] = MIB
    """A policy file."""
    max_holds: Annotated[int, _POSITIVE, _LIMITS] = 20_000
    """Holds open on one proxy."""
    max_org_holds: Annotated[int, _POSITIVE, _LIMITS] = 10_000
    """Holds open for one org, across all proxies."""
    max_org_requests: Annotated[int, _POSITIVE, _LIMITS] = 2000
    """Requests in flight for one org in one process, holds aside."""
    max_org_rate: Annotated[int | None, _POSITIVE, _LIMITS] = None
    """Requests a second for one org in one process. Default: any number."""
    max_buffered: Annotated[int, _SIZE, _POSITIVE, _LIMITS] = 512 * MIB
    """Bodies in flight in one process, with what they parse to. One org gets half."""
    hold_memory: Annotated[int, _SIZE, _LIMITS] = 256 * MIB
    """Held responses beyond this are read back from the log, or wait on disk if too large for it."""

    require_policy: Annotated[bool, _ACCESS] = False
    """Refuse the requests and deny the checks of an agent that has no policy. Give it to each proxy and API."""
    platform_sees_arguments: Annotated[
        bool | None, Parameter(negative="--no-platform-sees-arguments"), _ACCESS
    ] = None
    """Whether the platform admin sees arguments, and so may approve. Default: only on the embedded log."""
    session_lifetime: Annotated[int, _DURATION, _POSITIVE, _ACCESS] = 8 * 3_600_000
    """How long a browser stays signed in."""
    oidc_issuer: Annotated[str | None, _URL, _NO_DEFAULT, _ACCESS] = None
    """The identity provider. Without it, people sign in with keys."""
    oidc_client_id: Annotated[str | None, _ACCESS] = None
    """The console's client. Its secret, if it has one, comes from HOLDGATE_OIDC_CLIENT_SECRET."""
    oidc_audience: Annotated[str | None, _ACCESS] = None
    """What a bearer token's `aud` must hold. Default: the client id."""
    oidc_scopes: Annotated[str, _ACCESS] = "openid email profile"
    """Asked for at sign-in."""
    oidc_role_claim: Annotated[str, _ACCESS] = "roles"
    """A name or dotted path. It holds a string, a list, or an object whose keys count."""
    oidc_role_map: Annotated[str | None, _ACCESS] = None
    """As VALUE=ROLE,... Default: admin, operator and auditor stand for themselves."""
    oidc_org_claim: Annotated[str, _ACCESS] = "org"
    """A name or dotted path. It must name one org."""
    oidc_org: Annotated[str | None, _ACCESS] = None
    """Everybody's org, in place of a claim."""
    oidc_name_claim: Annotated[str | None, _ACCESS] = None
    """One that people cannot edit. Default: the verified email address, or else the subject."""
    oidc_groups_claim: Annotated[str | None, _ACCESS] = None
    """A name or dotted path, for a rule's `approvers`. Default: `groups`, where the token has it."""
