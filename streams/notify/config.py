"""The platform's settings for notifications."""

from dataclasses import dataclass
from urllib.parse import quote

from holdgate.streams.addresses import AddressGuard


@dataclass(frozen=True, slots=True)
class NotifyConfig:
    guard: AddressGuard
    slack_url: str
    public_url: str | None
    give_up_ms: int

    def console_link(self, org: str, approval_id: str) -> str | None:
        return self.public_url and f"{self.public_url}/#/approvals/{approval_id}?org={quote(org, safe='')}"

    def servers_link(self, org: str) -> str | None:
        return self.public_url and f"{self.public_url}/#/mcp?org={quote(org, safe='')}"
