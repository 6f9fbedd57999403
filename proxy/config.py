"""The proxy's settings."""

from dataclasses import dataclass, field

from holdgate.proxy.wire import WireLimits
from holdgate.streams.addresses import AddressGuard


@dataclass(frozen=True, slots=True)
class Provider:
    base_url: str
    """As the provider's SDK spells it."""
    key: str = field(default="", repr=False)


@dataclass(frozen=True, slots=True)
class ProxyConfig:
    anthropic: Provider
    openai: Provider
    guard: AddressGuard
    opaque: bool
    max_body: int
    limits: WireLimits
    max_holds: int
    hold_memory: int
    rejoin_window_ms: int
    max_refusals: int
    keepalive_ms: int
    hold_keepalive: bool
    """Whether any held stream gets its 200 and keepalives at once. A live one gets keepalives regardless."""
