import pytest

from holdgate.proxy.http.routes import base_url_mistake


@pytest.mark.parametrize(
    ("method", "path", "meant", "remedy"),
    [
        ("POST", "/chat/completions", "/v1/chat/completions", "add /v1 to"),
        ("POST", "/messages", "/v1/messages", "add /v1 to"),
        ("GET", "/models/v1-large", "/v1/models/v1-large", "add /v1 to"),
        ("GET", "/responses/r1", "/v1/responses/r1", "add /v1 to"),
        ("POST", "/v1/v1/messages", "/v1/messages", "remove the extra /v1 from"),
        ("POST", "/v1//v1/messages/count_tokens", "/v1/messages/count_tokens", "remove the extra /v1 from"),
        ("POST", "/v1//responses", "/v1/responses", "remove the extra / from"),
    ],
)
def test_a_wrong_base_url_has_a_remedy(method, path, meant, remedy):
    assert base_url_mistake(method, path) == (
        f"{method} {path} is not a route, but {meant} is: {remedy} the end of the client's base URL"
    )


@pytest.mark.parametrize("path", ["/v1/files", "/batches", "/v1/v1/batches", "/", "/v1", "/v1/models"])
def test_other_routes_have_none(path):
    assert base_url_mistake("POST", path) == ""
