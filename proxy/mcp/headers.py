"""The headers that copy parts of a message. A server may act on either, so they must agree."""

from collections import deque
from typing import Any

from mcp.shared import inbound
from mcp_types.jsonrpc import HEADER_MISMATCH, MISSING_REQUIRED_CLIENT_CAPABILITY
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from holdgate.engine.mcp.messages import CALL, OF_ONE_TASK, Message, MessageError, child
from holdgate.proxy.http.exchange import Exchange

Path = tuple[str, ...]

_COPIES = inbound.MCP_PARAM_HEADER_PREFIX.lower()
_FORWARDED = frozenset(
    (
        inbound.MCP_PROTOCOL_VERSION_HEADER, inbound.MCP_METHOD_HEADER, inbound.MCP_NAME_HEADER,
        "accept", "last-event-id", "user-agent", "traceparent", "tracestate",
    )
)  # fmt: skip
_TASKS = "io.modelcontextprotocol/tasks"
_MOST_UNDECLARED = 8
_MOST_SEARCHED = 500


def forwarded(exchange: Exchange, secret: bytes) -> dict[str, str]:
    """All that the server gets of the client's. Raises MessageError for one that is given twice."""
    kept: dict[str, str] = {}
    for raw_name, value in exchange.headers:
        name = raw_name.decode("latin-1")
        if (name in _FORWARDED or name.startswith(_COPIES)) and secret not in value:
            if name in kept and name.startswith("mcp-"):
                raise MessageError(HEADER_MISMATCH, f"the header {name} is given more than once")
            kept[name] = value.decode(errors="replace")
    return kept


def check_routing(message: Message, headers: dict[str, str]) -> None:
    """Raises MessageError. Where a header is merely missing, that is mostly left to the server."""
    version = headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER)
    if message.method in (CALL, *OF_ONE_TASK) and (message.is_modern or version in MODERN_PROTOCOL_VERSIONS):
        _check_modern(message, headers)
    if headers.get(inbound.MCP_METHOD_HEADER, message.method) != message.method:
        raise MessageError(
            HEADER_MISMATCH, "the header mcp-method does not match the body's method", message.id
        )
    name, key = (
        headers.get(inbound.MCP_NAME_HEADER),
        inbound.NAME_BEARING_METHODS.get(message.method, "taskId"),
    )
    if (
        name is not None
        and key in message.params
        and inbound.decode_header_value(name) != message.params[key]
    ):
        raise MessageError(
            HEADER_MISMATCH, f"the header mcp-name does not match the body's {key}", message.id
        )
    if message.method != CALL and has_copies(headers):
        raise MessageError(HEADER_MISMATCH, "only a tool call has mcp-param headers", message.id)


def _check_modern(message: Message, headers: dict[str, str]) -> None:
    """As a server would, for a request that the gate may answer itself, or that could spend an approval."""
    found = inbound.classify_inbound_request(message.body, headers=headers, name_param="taskId")
    if isinstance(found, inbound.InboundLadderRejection):
        raise MessageError(found.code, found.message, message.id, found.data)
    declared = found.client_capabilities if isinstance(found.client_capabilities, dict) else {}
    if message.method != CALL and _TASKS not in child(declared, "extensions"):
        needed: dict[str, Any] = {"requiredCapabilities": {"extensions": {_TASKS: {}}}}
        raise MessageError(
            MISSING_REQUIRED_CLIENT_CAPABILITY, f"this needs the extension {_TASKS}", message.id, needed
        )


def has_copies(headers: dict[str, str]) -> bool:
    return any(name.startswith(_COPIES) for name in headers)


def copied_arguments(call: Message, headers: dict[str, str], schema: Any) -> dict[str, list[Path]]:
    """Where each header's argument is, by the tool's pinned schema. Raises MessageError unless they agree.

    A header that the schema does not declare must equal the argument of its own name, or else some other.
    """
    declared = {} if inbound.find_invalid_x_mcp_header(schema) else inbound.x_mcp_header_map(schema)
    if rejection := inbound.validate_mcp_param_headers(schema, call.arguments, headers):
        raise MessageError(rejection.code, rejection.message, call.id)
    paths = {f"{_COPIES}{token.lower()}": [path] for path, token in declared.items()}
    copies = {name: value for name, value in headers.items() if name.startswith(_COPIES)}
    if len(undeclared := copies.keys() - paths.keys()) > _MOST_UNDECLARED:
        raise MessageError(
            HEADER_MISMATCH,
            f"over {_MOST_UNDECLARED} mcp-param headers are not in the tool's schema",
            call.id,
        )
    texts = {path: _text_at(call, path) for path in _leaves(call.arguments)} if undeclared else {}
    for name in undeclared:
        meant = _plain(name.removeprefix(_COPIES))
        named = [path for path in texts if len(path) == 1 and _plain(path[0]) == meant]
        text = inbound.decode_header_value(copies[name])
        paths[name] = [path for path in named or texts if text is not None and texts[path] == text]
        if not paths[name]:
            raise MessageError(HEADER_MISMATCH, f"the header {name} does not match an argument", call.id)
    return {name: paths[name] for name in copies}


def after_masking(
    headers: dict[str, str], copied: dict[str, list[Path]], call: Message, masked: Message
) -> dict[str, str]:
    """A header goes the way of its argument: it is masked, or left out with the object that held it."""
    headers = dict(headers)
    for name, paths in copied.items():
        if changed := next((path for path in paths if _text_at(masked, path) != _text_at(call, path)), None):
            if (text := _text_at(masked, changed)) is None:
                del headers[name]
            else:
                headers[name] = inbound.encode_header_value(text)
    return headers


def _text_at(call: Message, path: Path) -> str | None:
    return inbound.decode_header_value(
        next(iter(inbound.mcp_param_headers({path: ""}, call.arguments).values()), None)
    )


def _plain(name: str) -> str:
    return name.casefold().replace("_", "").replace("-", "")


def _leaves(arguments: dict[str, Any]) -> list[Path]:
    """None at all of very many, since a search of some could miss the one that is masked."""
    found: list[Path] = []
    objects: deque[tuple[Path, dict[str, Any]]] = deque([((), arguments)])
    while objects:
        path, members = objects.popleft()
        if len(found) + len(members) > _MOST_SEARCHED:
            return []
        found += [(*path, key) for key in members]
        objects += [((*path, key), value) for key, value in members.items() if isinstance(value, dict)]
    return found
