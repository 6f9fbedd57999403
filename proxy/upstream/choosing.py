"""Which provider a request goes to."""

from fnmatch import fnmatchcase

from yarl import URL

from holdgate.proxy.config import Provider, ProxyConfig
from holdgate.proxy.http.exchange import Exchange
from holdgate.proxy.http.request import ModelRequest
from holdgate.proxy.http.routes import Route
from holdgate.proxy.upstream.client import Upstream, unusable
from holdgate.proxy.upstream.connections import Sessions
from holdgate.schemas.control import UpstreamAdded, UpstreamKind
from holdgate.schemas.problems import RefusalError
from holdgate.schemas.verdicts import Agent
from holdgate.streams.addresses import AddressRefusedError
from holdgate.streams.remotes.authorizing import authorizer_for
from holdgate.streams.remotes.credentials import ApiKey, CredentialError, open_credential
from holdgate.streams.remotes.upstreams import base_of
from holdgate.streams.services import Services

_LONGEST_MODEL = 2048
_SHOWN_CHARACTERS = 100
_SERVE_ONLY_THEIR_OWN = ("api.openai.com", "api.anthropic.com")


class Upstreams:
    def __init__(self, config: ProxyConfig, services: Services, sessions: Sessions) -> None:
        self._config = config
        self._added = services.control.directory.upstreams
        self._sealer = services.sealer
        self._sessions = sessions
        self._anthropic = self._of_flag("anthropic", config.anthropic)
        self._openai = self._of_flag("openai", config.openai)
        self._opened: dict[tuple[str, str], Upstream] = {}

    async def choose(self, exchange: Exchange, agent: Agent, route: Route) -> Upstream:
        """Raises RefusalError. The body is read only where the choice turns on the model that it names."""
        in_scope = [
            each
            for org in (agent.org, "")
            for each in self._added.get(org, {}).values()
            if each.serves(agent.org, agent.group)
        ]
        if route.upstream:
            return await self._named(exchange, route, in_scope)
        models = None
        for each in sorted((each for each in in_scope if each.kind in route.kinds), key=_breadth):
            if each.models and models is None:
                models = await self._models(exchange, route, each)
            if not each.models or _takes(each, models or []):
                return self._open(each)
        return self._by_flags(exchange, route, models)

    async def _named(self, exchange: Exchange, route: Route, in_scope: list[UpstreamAdded]) -> Upstream:
        added = next((each for each in in_scope if each.name == route.upstream), None)
        if added is None:
            detail = f"no upstream named {route.upstream[:_SHOWN_CHARACTERS]} serves this agent"
            raise RefusalError(404, detail, "not_allowed")
        if added.models and (route.asks_model or route.model):
            models = await self._models(exchange, route, added)
            if not _takes(added, models):
                detail = f"the upstream {added.name} serves only {', '.join(added.models)}"
                detail += f", and the request names {_said(models)}"
                raise RefusalError(403, detail, "not_allowed")
        return self._open(added)

    async def _models(self, exchange: Exchange, route: Route, added: UpstreamAdded) -> list[str]:
        """A provider that does not have the route may still answer it, and then go by the body."""
        in_path = [route.model] if route.model else []
        if not route.asks_model or (in_path and added.kind in route.kinds):
            return in_path
        limit = self._config.max_body
        return in_path + await ModelRequest(exchange, await exchange.peek(limit), limit).models()

    def _by_flags(self, exchange: Exchange, route: Route, models: list[str] | None) -> Upstream:
        kind = route.kinds[0]
        is_anthropics = kind == "anthropic" or (
            kind != "openai" and exchange.header(b"anthropic-version") is not None
        )
        upstream = self._anthropic if is_anthropics else self._openai
        foreign = (
            kind != upstream.kind and route.access != "closed" and not exchange.path.startswith("/v1/models")
        )
        if (foreign or route.wire_format == "gemini") and URL(
            upstream.base_url
        ).host in _SERVE_ONLY_THEIR_OWN:
            what = "" if models is None else f" and {_said(models)}"
            detail = f"no upstream serves this agent on this route{what}"
            detail += f": an admin adds one with `holdgate upstreams add --kind {kind}`"
            raise RefusalError(404, detail, "not_allowed")
        return upstream

    def _of_flag(self, kind: UpstreamKind, provider: Provider) -> Upstream:
        url, key = str(URL(provider.base_url)).rstrip("/"), ApiKey(provider.key) if provider.key else None
        authorizer = authorizer_for(key, kind, url, None)
        return Upstream(kind, url, self._sessions.for_platform(url), authorizer, self._config.max_body)

    def _open(self, added: UpstreamAdded) -> Upstream:
        opened = self._opened.get((added.org, added.name))
        if opened and opened.added is added:
            return opened
        try:
            credential, guard = (
                open_credential(self._sealer, added),
                self._config.guard if added.guarded else None,
            )
            authorizer, session = (
                authorizer_for(credential, added.kind, added.url, guard),
                self._sessions.for_remote(added),
            )
        except (CredentialError, AddressRefusedError) as error:
            raise unusable(added.name, error) from None
        opened = Upstream(
            added.kind, base_of(added.kind, added.url), session, authorizer, self._config.max_body, added
        )
        self._opened = {
            key: each for key, each in self._opened.items() if key[1] in self._added.get(key[0], ())
        }
        self._opened[added.org, added.name] = opened
        return opened


def _breadth(added: UpstreamAdded) -> tuple[bool, bool, int, str]:
    """A group's comes before an org's, and that before the platform's. Then the one whose globs spell out most."""
    spelt = min((len(glob.replace("*", "").replace("?", "")) for glob in added.models), default=-1)
    return not added.group, not added.org, -spelt, added.name


def _takes(added: UpstreamAdded, models: list[str]) -> bool:
    return bool(models) and all(
        len(model) <= _LONGEST_MODEL
        and any(fnmatchcase(model.removeprefix("models/"), glob) for glob in added.models)
        for model in models
    )


def _said(models: list[str]) -> str:
    return (
        f"the model {' and '.join(models[:2])[:_SHOWN_CHARACTERS]}" if models else "no model that can be read"
    )
