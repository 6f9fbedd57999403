"""What a request's path asks for: whether it is inspected, whose credential may serve it, and which providers do."""

import re
from typing import Literal, NamedTuple
from urllib.parse import unquote

from holdgate.proxy.http.exchange import Exchange
from holdgate.proxy.wire.invoke.families import READABLE, family_of
from holdgate.schemas.calls import WireFormat
from holdgate.schemas.control import UpstreamKind

Access = Literal["shared", "own", "closed"]
"""Open on any credential; open on the tenant's own, since it reaches what that account has stored; or closed to
a governed agent, since it could carry calls uninspected."""


class Route(NamedTuple):
    kinds: tuple[UpstreamKind, ...]
    """Of the upstreams that serve it."""
    access: Access
    wire_format: WireFormat | None = None
    """Set where the answer is inspected."""
    asks_model: bool = False
    """It names a model, in its path or else in its body."""
    creates: bool = False
    """Its answer is the model's next turn in the request's conversation."""
    model: str = ""
    """From the path."""
    upstream: str = ""
    """From `/u/NAME/`."""
    prefix: str = ""
    version: str = ""
    """What must take the place of that prefix, where the agent's base URL left it out."""
    why_closed: str = ""

    def path_of(self, exchange: Exchange) -> str:
        return self.version + exchange.path[len(self.prefix) :]


class _Line(NamedTuple):
    methods: tuple[str, ...]
    tail: re.Pattern[str]
    route: Route


def _lines(*rows: tuple[str, str, Route]) -> list[_Line]:
    return [_Line(tuple(methods.split()), re.compile(tail, re.ASCII), route) for methods, tail, route in rows]


def _turn(wire_format: WireFormat) -> Route:
    return Route((), "shared", wire_format, asks_model=True, creates=True)


def _own(wire_format: WireFormat | None = None, asks_model: bool = False) -> Route:
    return Route((), "own", wire_format, asks_model)


_HARMLESS, _HARMLESS_TO_A_MODEL = Route((), "shared"), Route((), "shared", asks_model=True)
_ID = r"[\w-]+"
_FILES = (
    ("GET POST", "/files", _own()),
    ("GET DELETE", f"/files/{_ID}", _own()),
    ("GET", f"/files/{_ID}(?:/content|:download)", _own("file")),
)
_OPENAI = _lines(
    ("POST", "/chat/completions", _turn("chat")),
    ("POST", "/responses", _turn("responses")),
    ("POST", "/(?:responses/input_tokens|embeddings|moderations)", _HARMLESS_TO_A_MODEL),
    ("POST", "/responses/compact", _own("responses", asks_model=True)),
    ("GET", f"/responses/{_ID}", Route((), "shared", "responses")),
    ("GET", r"/models(?:/[\w.:@%/-]+)?", _HARMLESS),
    ("POST", f"/responses/{_ID}/cancel", _own("responses")),
    ("DELETE", f"/responses/{_ID}", _own()),
    ("GET", f"/responses/{_ID}/input_items", _own("items")),
    ("POST", "/conversations", _own()),
    ("GET POST DELETE", f"/conversations/{_ID}", _own()),
    ("GET POST", f"/conversations/{_ID}/items", _own("items")),
    ("GET", f"/conversations/{_ID}/items/{_ID}", _own("items")),
    ("DELETE", f"/conversations/{_ID}/items/{_ID}", _own()),
    ("POST", f"/uploads(?:/{_ID}/(?:parts|complete|cancel))?", _own()),
    (
        "POST",
        "/(?:audio/(?:speech|transcriptions|translations)|images/(?:generations|edits))",
        _own(asks_model=True),
    ),
    *_FILES,
)
_ANTHROPIC = _lines(
    ("POST", "/messages", _turn("anthropic")),
    ("POST", "/messages/count_tokens", _HARMLESS_TO_A_MODEL),
)
_GOOGLES_MODEL = r"/(?:(?:publishers/google/)?models|tunedModels|endpoints)/(?P<model>[\w.@-]+)(?::|%3[Aa])"
_CLAUDE = r"/publishers/anthropic/models/(?P<model>[\w.@%-]+):"
_GOOGLE = _lines(
    ("POST", f"{_GOOGLES_MODEL}(?:generateContent|streamGenerateContent)", _turn("gemini")),
    (
        "POST",
        f"{_GOOGLES_MODEL}(?:countTokens|computeTokens|embedContent|batchEmbedContents)",
        _HARMLESS_TO_A_MODEL,
    ),
    ("POST", rf"(?=.*/(?:[a-z-]+-embedding|imagen)-[^/]+$){_GOOGLES_MODEL}predict", _HARMLESS_TO_A_MODEL),
    ("POST", "/publishers/anthropic/models/count-tokens:rawPredict", _HARMLESS_TO_A_MODEL),
    ("POST", f"{_CLAUDE}(?:rawPredict|streamRawPredict)", _turn("anthropic")),
    ("POST", "/interactions", _turn("interactions")),
    ("GET", f"/interactions/{_ID}", _own("interactions")),
    ("POST", f"/interactions/{_ID}/cancel", _own("interactions")),
    ("DELETE", f"/interactions/{_ID}", _own()),
    ("GET", r"/(?:publishers/google/)?models(?:/[\w.@-]+)?", _HARMLESS),
    ("POST", "/cachedContents", _own(asks_model=True)),
    ("GET", "/cachedContents", _own()),
    ("GET PATCH DELETE", f"/cachedContents/{_ID}", _own()),
    ("POST", f"/(?:openai|endpoints/{_ID})/chat/completions", _turn("chat")),
    ("POST", "/openai/embeddings", _HARMLESS_TO_A_MODEL),
    *_FILES,
)
_AMAZONS_MODEL = r"/model/(?P<model>[\w.:%-]+|arn(?::|%3[Aa])[\w.:%-]+/[\w.:%-]+)/"
_BEDROCK = _lines(
    ("POST", f"{_AMAZONS_MODEL}converse(?:-stream)?", _turn("converse")),
    ("POST", f"{_AMAZONS_MODEL}invoke(?:-with-response-stream)?", _turn("invoke")),
    ("POST", f"{_AMAZONS_MODEL}count-tokens", _HARMLESS_TO_A_MODEL),
    ("POST", r"/guardrail/[\w.:%-]+/version/\w+/apply", _own()),
)

_NAMED = re.compile(r"/u/([^/]+)(?=/)")
_AZURE = re.compile(r"/openai(?:(?P<v1>/v1)|/deployments/(?P<model>[\w.-]+))?(?=/)", re.ASCII)
_GOOGLES_START = re.compile(
    r"(?:/upload|/download)?/v1(?P<beta>alpha|beta1?)?(?P<project>/projects/[\w.:-]+/locations/[\w-]+)?(?=/)",
    re.ASCII,
)
_ONLY_GOOGLES = re.compile(
    r"/(?:publishers|interactions|tunedModels|cachedContents)\b|/models/[^/]+(?::|%3[Aa])\w+$"
)
_MODEL_NAME = re.compile(r"[\w.:@-]+|arn:[\w.:-]+/[\w.:-]+", re.ASCII)
_LEADING_VERSIONS = re.compile(r"^(?:/+v1(?=/))*/+")

_ON_OPENAI: tuple[UpstreamKind, ...] = ("openai",)
_ON_ANTHROPIC: tuple[UpstreamKind, ...] = ("anthropic",)
_USUAL = {
    "/v1/messages": _turn("anthropic")._replace(kinds=_ON_ANTHROPIC),
    "/v1/chat/completions": _turn("chat")._replace(kinds=_ON_OPENAI),
    "/v1/responses": _turn("responses")._replace(kinds=_ON_OPENAI),
}


def route_of(exchange: Exchange) -> Route:
    method, path = exchange.method, exchange.path
    if method == "POST" and path in _USUAL:
        return _USUAL[path]
    habit: UpstreamKind = "openai"
    if exchange.header(b"anthropic-version") is not None:
        habit = "anthropic"
    elif exchange.header(b"x-goog-api-key") is not None:
        habit = "gemini"
    if not (named := _NAMED.match(path)):
        return _route(method, path, habit)
    path = path[named.end() :]
    route = _route(method, path, habit)
    if route.access == "closed" and (versioned := _route(method, f"/v1{path}", habit)).access != "closed":
        route = versioned._replace(version="/v1")
    return route._replace(upstream=named[1], prefix=named[0])


def _route(method: str, path: str, habit: UpstreamKind = "openai") -> Route:
    """`habit` is the provider whose headers the client sends, for a route that several have."""
    kinds: tuple[UpstreamKind, ...]
    if azure := _AZURE.match(path):
        kinds = ("azure", "bedrock") if azure["v1"] else ("azure",)
        route = _listed(_OPENAI, method, path[azure.end() :])
        return route._replace(kinds=kinds, model=azure["model"] or "")
    if path.startswith(("/model/", "/guardrail", "/async-invoke")):
        return _for_its_family(_listed(_BEDROCK, method, path))._replace(kinds=("bedrock",))
    start = _GOOGLES_START.match(path)
    tail = path[start.end() :] if start else ""
    is_googles = start and (
        start["beta"] or start["project"] or (method == "POST" and _ONLY_GOOGLES.match(tail))
    )
    if start and (is_googles or tail.startswith(("/interactions", "/publishers/"))):
        on_vertex = start["project"] or start["beta"] == "beta1" or tail.startswith("/publishers/")
        return _listed(_GOOGLE, method, tail)._replace(kinds=("vertex",) if on_vertex else ("gemini",))
    tail = path.removeprefix("/v1") if path.startswith("/v1/") else ""
    if tail.startswith("/messages"):
        return _listed(_ANTHROPIC, method, tail)._replace(kinds=_ON_ANTHROPIC)
    route = _listed(_OPENAI, method, tail)
    is_openais = route.wire_format == "responses" or (
        habit == "gemini" and not tail.startswith(("/models", "/files"))
    )
    return route._replace(kinds=_ON_OPENAI if is_openais else (habit,))


def _listed(lines: list[_Line], method: str, tail: str) -> Route:
    for methods, pattern, route in lines:
        if method in methods and (found := pattern.fullmatch(tail)):
            if "model" not in pattern.groupindex:
                return route
            if _MODEL_NAME.fullmatch(model := unquote(found["model"])):
                return route._replace(model=model)
    return Route((), "closed", asks_model=method not in ("GET", "HEAD", "DELETE"))


def _for_its_family(route: Route) -> Route:
    family = family_of(route.model) if route.wire_format == "invoke" else "readable"
    if family == "embeddings":
        return _HARMLESS_TO_A_MODEL._replace(model=route.model)
    if family == "unknown":
        why = f"InvokeModel answers in each model's own format, and Holdgate reads only {READABLE}: use Converse"
        return Route((), "closed", asks_model=True, model=route.model, why_closed=why)
    return route


def why_ambiguous(exchange: Exchange, enforced: bool) -> str:
    """Why a provider could take the request for another than the one that is checked here, or nothing."""
    if exchange.path in _USUAL:
        return ""
    decoded = unquote(exchange.path)
    if not exchange.path.startswith("/") or "%" in decoded or {".", ".."} & set(re.split(r"[/\\;]", decoded)):
        return "the path has a dot segment or is encoded twice"
    overriding = any(
        name.endswith(b"method-override") or name == b"x-http-method" for name, _ in exchange.headers
    )
    if enforced and (overriding or "$httpmethod" in unquote(exchange.query).lower()):
        return "the request overrides its own method"
    return ""


def base_url_mistake(method: str, path: str) -> str:
    """For a closed route that an open one becomes under a wrong base URL, the remedy. Otherwise empty."""
    meant = "/v1/" + _LEADING_VERSIONS.sub("", path)
    if meant == path or _route(method, meant).access == "closed":
        return ""
    versions = path.removesuffix(meant.removeprefix("/v1/")).count("v1")
    remedy = {0: "add /v1 to", 1: "remove the extra / from"}.get(versions, "remove the extra /v1 from")
    return f"{method} {path} is not a route, but {meant} is: {remedy} the end of the client's base URL"
