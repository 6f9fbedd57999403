"""Where an address that an org chose may lead. Nothing here resolves a name or opens a socket."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from yarl import URL

_NAT64 = IPv6Network("64:ff9b::/96")
_UNICAST = IPv6Network("2000::/3")
_NOT_PUBLIC = (
    # Whether `is_global` knows these depends on Python's patch release.
    IPv4Network("192.0.0.0/24"),
    IPv4Network("192.88.99.0/24"),
    IPv6Network("2001::/23"),
    IPv6Network("3fff::/20"),
    IPv4Network("168.63.129.16/32"),  # Azure's host agent, which has a public number
)
_NUMERIC = re.compile(r"\d+|0x[0-9a-f]*")
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")


class AddressRefusedError(Exception):
    """The message is for the org's admin."""


@dataclass(frozen=True, slots=True)
class AddressGuard:
    allow_private: bool = False
    networks: tuple[str, ...] = ()
    """In CIDR form. Allowed, though they are not public."""

    def allows(self, address: IPv4Address | IPv6Address) -> bool:
        reached = _carried(address) or address
        return (
            self.allow_private
            or _is_public(reached)
            or any(reached in ip_network(net) for net in self.networks)
        )

    def check_addresses(self, host: str, addresses: Iterable[str]) -> None:
        """One refused address refuses the host. The message does not say what a name resolved to."""
        if not all(self.allows(ip_address(address)) for address in addresses):
            raise AddressRefusedError(
                f"{host} is not a public address, and the platform does not allow it "
                "(--webhook-allow-network or --webhook-allow-private)"
            )

    def checked_url(self, text: str) -> URL:
        """Checks all that the text shows. A name is checked when it is resolved, for each connection."""
        try:
            url = URL(text)
            host = (url.raw_host or "").lower().removesuffix(".")
            usable = url.scheme in ("http", "https") and host and url.port and text.isprintable()
        except (ValueError, IndexError):
            usable = False
        if not usable:
            raise AddressRefusedError("not an http or https address")
        if url.raw_user is not None or url.raw_password is not None:
            raise AddressRefusedError("an address may not hold a user name or password")
        last_label = host.rpartition(".")[2]
        if ":" in host or _NUMERIC.fullmatch(last_label):
            try:
                self.check_addresses(host, [host])
            except ValueError:
                raise AddressRefusedError(
                    f"{host} is not an IP address in its usual form, such as four decimal numbers"
                ) from None
        elif not _NAME.fullmatch(host):
            raise AddressRefusedError("the host is not a valid name")
        elif last_label == "localhost":
            self.check_addresses(host, ["127.0.0.1"])
        return url


ANYWHERE = AddressGuard(allow_private=True)
"""For an address that the platform chose."""


def _carried(address: IPv4Address | IPv6Address) -> IPv4Address | None:
    """The IPv4 address that an IPv6 one stands for."""
    if isinstance(address, IPv4Address):
        return None
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    return (
        address.is_global
        and not address.is_multicast
        and (address.version == 4 or address in _UNICAST)
        and not any(address in network for network in _NOT_PUBLIC)
    )
