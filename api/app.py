"""The API as a Litestar application."""

from functools import partial
from importlib.metadata import version
from typing import Any

from litestar import Litestar, Request, Router
from litestar.datastructures import CacheControlHeader, State
from litestar.di import Provide
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme
from litestar.types import ControllerRouterHandler

from holdgate.api.admin import judge, keys, notifications, orgs, team, upgrade
from holdgate.api.approvals import grants, slack
from holdgate.api.approvals import routes as approvals
from holdgate.api.audit import routes as audit
from holdgate.api.auth import me, sign_in
from holdgate.api.auth.callers import Caller
from holdgate.api.auth.sessions import Sessions
from holdgate.api.backend import Backend
from holdgate.api.checks import routes as checks
from holdgate.api.console.serving import console_router
from holdgate.api.http.buffering import within_budget
from holdgate.api.http.errors import BODY_SLACK, as_problem
from holdgate.api.http.name_warnings import check_filters, send_warnings
from holdgate.api.http.openapi import describe_problems
from holdgate.api.http.query import without_empty_parameters
from holdgate.api.limits import routes as limits
from holdgate.api.mcp import local as local_mcp
from holdgate.api.mcp import servers as mcp_servers
from holdgate.api.policies import apply, replay, review_routes
from holdgate.api.policies import routes as policies
from holdgate.api.remotes import upstreams
from holdgate.streams.buffers import BufferBudget


def build_api(backend: Backend, budget: BufferBudget) -> Litestar:
    async def provide_backend() -> Backend:
        return backend

    async def provide_caller(request: Request[Any, Any, Any]) -> Caller:
        """Set by the route's guard, so a route that forgets its guard fails."""
        caller: Caller = request.state.caller
        return caller

    routes: list[ControllerRouterHandler] = [
        approvals.router,
        grants.router,
        checks.router(backend.config.max_arguments + BODY_SLACK),
        judge.router,
        me.me,
        sign_in.create_sign_in_link,
        audit.router,
        keys.router,
        orgs.router,
        team.team,
        limits.router,
        policies.router,
        review_routes.router,
        replay.router,
        apply.router,
        notifications.router,
        slack.router,
        upstreams.router,
        mcp_servers.router,
        local_mcp.router(backend.config.max_body + BODY_SLACK),
        upgrade.router,
    ]
    sessions = Sessions(backend.config.sign_in, backend.services.sealer)
    app = Litestar(
        [
            Router("/api/v1", route_handlers=routes, cache_control=CacheControlHeader(no_store=True)),
            sign_in.router,
            console_router(),
        ],
        dependencies={"backend": Provide(provide_backend), "caller": Provide(provide_caller)},
        state=State({"backend": backend, "sessions": sessions}, deep_copy=False),
        exception_handlers={Exception: as_problem},
        request_max_body_size=backend.config.max_policy_bytes + BODY_SLACK,
        middleware=[without_empty_parameters, partial(within_budget, budget=budget)],
        before_request=check_filters,
        before_send=[send_warnings],
        logging_config=None,
        openapi_config=OpenAPIConfig(
            title="Holdgate",
            version=version("holdgate"),
            path="/schema",
            render_plugins=[JsonRenderPlugin()],
            use_handler_docstrings=True,
            components=Components(security_schemes={"bearer": SecurityScheme(type="http", scheme="bearer")}),
            security=[{"bearer": []}],
        ),
    )
    return describe_problems(app)
