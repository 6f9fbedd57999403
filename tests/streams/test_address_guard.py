"""The guard's own functions. Nothing is sent, and no name is resolved."""

import socket

import pytest

from holdgate.streams.addresses import AddressGuard, AddressRefusedError
from holdgate.streams.outbound import GuardedResolver

GUARD = AddressGuard()

NOT_PUBLIC = """
    127.0.0.1 127.255.0.9 127.0.0.1. 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1
    169.254.169.254 100.64.0.1 100.100.100.200 192.0.0.192 192.0.2.1 198.18.0.1 224.0.0.1 239.255.255.250
    240.0.0.1 255.255.255.255 168.63.129.16 localhost LOCALHOST. a.localhost
    [::] [::1] [fe80::1] [fe80::1%25eth0] [fc00::1] [fd00:ec2::254] [fec0::1] [ff02::1] [ff0e::1] [2001:db8::1]
    [::ffff:127.0.0.1] [::ffff:a9fe:a9fe] [::127.0.0.1] [::ffff:0:10.0.0.1] [64:ff9b::10.0.0.1]
    [64:ff9b:1::8.8.8.8] [2002:7f00:1::] [2002:a9fe:a9fe::1] [2001:0:4136:e378:8000:63bf:3fff:fdd2]
"""
ODDLY_SPELT = """
    2130706433 127.1 0x7f000001 0X7F.0.0.1 0177.0.0.1 127.0.0.01 127.0.0.0x1 0 1.2.3.4.5 999.1.1.1
    \uff11\uff12\uff17.0.0.1 127\u30020\u30020\u30021 %31%32%37.0.0.1 127.0.0.1..
"""
PUBLIC = "8.8.8.8 172.32.0.1 [2606:4700::1111] [::ffff:8.8.8.8] [64:ff9b::8.8.8.8] hooks.example.com bücher.example"


@pytest.mark.parametrize("host", NOT_PUBLIC.split())
def test_an_address_that_is_not_public_needs_the_platforms_leave(host):
    with pytest.raises(AddressRefusedError, match="not a public address"):
        GUARD.checked_url(f"https://{host}:8443/hook")
    assert AddressGuard(allow_private=True).checked_url(f"https://{host}:8443/hook").port == 8443


@pytest.mark.parametrize("host", ODDLY_SPELT.split())
def test_an_odd_spelling_of_a_number_is_refused(host):
    with pytest.raises(AddressRefusedError):
        GUARD.checked_url(f"http://{host}/")


@pytest.mark.parametrize("host", PUBLIC.split())
def test_a_public_address_passes(host):
    assert GUARD.checked_url(f"https://{host}/hook?a=1").path_qs == "/hook?a=1"


@pytest.mark.parametrize(
    "url",
    [
        *("", "example.com", "file:///hook", "ftp://example.com", "http://", "http://[::1", "http://[x]/"),
        *("http://example.com:0", "http://example.com:99999", "http://a b/", "http://example.com/\r\nx: y"),
        *(
            "http://example.com@127.0.0.1/",
            "http://user:pass@example.com/",
            "http://127.0.0.1\\@example.com/",
        ),
    ],
)
def test_what_is_not_a_plain_http_address_is_refused(url):
    with pytest.raises(AddressRefusedError):
        AddressGuard(allow_private=True).checked_url(url)


def test_an_allowed_network_opens_only_itself():
    guard = AddressGuard(networks=("10.1.0.0/16",))
    guard.check_addresses("inside.example", ["10.1.2.3", "::ffff:10.1.2.3", "8.8.8.8"])
    with pytest.raises(AddressRefusedError):
        guard.check_addresses("inside.example", ["10.2.0.1"])


async def test_a_name_is_checked_each_time_that_it_is_resolved(monkeypatch):
    answers = iter([["8.8.8.8"], ["8.8.8.8", "10.0.0.1"]])

    def resolve(host, port, *_):
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, port)) for address in next(answers)]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    resolver = GuardedResolver(GUARD)
    assert [found["host"] for found in await resolver.resolve("hooks.example", 443)] == ["8.8.8.8"]
    with pytest.raises(AddressRefusedError, match=r"^hooks\.example is not a public address"):
        await resolver.resolve("hooks.example", 443)
    await resolver.close()
