"""The proxy variables, with a forward proxy on loopback."""

import asyncio
import os
import ssl
from base64 import b64encode
from contextlib import aclosing, suppress
from types import SimpleNamespace

import pytest
from yarl import URL

from holdgate.api.auth import oidc
from holdgate.api.http.errors import ApiError
from holdgate.schemas.problems import RefusalError
from holdgate.streams.addresses import AddressGuard
from holdgate.streams.judge.client import JudgeClient, JudgeConfig
from holdgate.streams.notify.slack import SlackCourier
from holdgate.streams.notify.webhook import WebhookCourier
from holdgate.streams.outbound import ForwardProxyError, forward_proxies, forward_proxy_for
from tests.proxy.test_upstream import provider, whole
from tests.support.certificates import self_signed


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
async def forwarded(monkeypatch):
    """The first line of each connection to a proxy that wants a password, and reaches only loopback."""
    lines = []

    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        method, target, _ = head.decode().split(" ", 2)
        lines.append(f"{method} {target}")
        if b64encode(b"user:p@ss") not in head:
            writer.write(b"HTTP/1.1 407 No\r\ncontent-length: 0\r\n\r\n")
            writer.close()
            return
        tunnel = method == "CONNECT"
        far = await asyncio.open_connection("127.0.0.1", URL(f"//{target}" if tunnel else target).port)
        (writer if tunnel else far[1]).write(b"HTTP/1.1 200 OK\r\n\r\n" if tunnel else head)
        await asyncio.gather(pipe(reader, far[1]), pipe(far[0], writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        for name in ("HTTPS_PROXY", "http_proxy"):
            monkeypatch.setenv(name, f"http://user:p%40ss@127.0.0.1:{server.sockets[0].getsockname()[1]}")
        yield lines


async def test_a_provider_is_reached_through_a_tunnel_and_netrc_is_not_read(forwarded, tmp_path, monkeypatch):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*(files := self_signed(tmp_path)))
    (tmp_path / "netrc").write_text("default login a password b")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
    async with provider([whole(b"a")], [whole(b"b")], tls=tls) as model:
        assert (await model.body(), await model.body()) == (b"a", b"b")
        assert forwarded == [f"CONNECT 127.0.0.1:{model.port}"]
        assert b"authorization" not in b"".join(model.heads).lower()
    monkeypatch.setenv("HTTPS_PROXY", os.environ["HTTPS_PROXY"].replace("p%40ss", "wrong"))
    async with provider(tls=tls) as model:
        with pytest.raises(RefusalError, match="the forward proxy answered 407"):
            await model.body()
        with pytest.raises(ApiError, match=r"reached: the forward proxy answered 407$"):
            await oidc._ask("GET", f"https://127.0.0.1:{model.port}")


async def test_the_judge_the_identity_provider_and_slack_use_it_and_a_webhook_does_not(forwarded):
    async with provider(*[[whole(b"{}", b"Connection: close\r\n")]] * 4) as service:
        url = f"http://127.0.0.1:{service.port}"
        judge = JudgeClient(JudgeConfig(url))
        await judge.ask({})
        await judge.close()
        assert await oidc._ask("GET", f"{url}/keys") == {}
        config = SimpleNamespace(slack_url=url, guard=AddressGuard(networks=("127.0.0.1/32",)))
        for kind in (SlackCourier, WebhookCourier):
            poster = kind._poster(SimpleNamespace(_tools=SimpleNamespace(config=config)))
            async with aclosing(poster), poster.post(f"{url}/{kind.kind}", b"", {}):
                pass
        assert len(service.heads) == 4
        assert forwarded[0].startswith(f"POST {url}/v1/")
        assert forwarded[1:] == [f"GET {url}/keys", f"POST {url}/slack"]


@pytest.mark.parametrize(
    ("no_proxy", "exempt", "proxied"),
    [
        ("*", "a.example [::1]", ""),
        ("a.example, .b.example,*.C.example", "a.example x.a.example b.example x.c.example", "aa.example"),
        ("a.example:8443", "a.example:8443", "a.example"),
        ("10.0.0.0/8,::1,127.0.0.1:9", "10.1.2.3 [::1] 127.0.0.1:9", "11.0.0.1 127.0.0.1 a.example"),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, exempt, proxied):
    monkeypatch.setenv("https_proxy", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    for hosts, proxy in ((exempt, None), (proxied, URL("http://127.0.0.1:3128"))):
        for host in hosts.split():
            assert forward_proxy_for(URL(f"https://{host}")) == proxy, host


def test_an_unusable_proxy_is_named_without_its_password(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "socks5://user:secret@127.0.0.1:1")
    with pytest.raises(ForwardProxyError, match=r"^HTTPS_PROXY must be") as error:
        forward_proxies()
    assert "secret" not in str(error.value)
