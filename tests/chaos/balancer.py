"""A load balancer in front of the copies of one role."""

from contextlib import suppress

import httpx

_HEALTH_TIMEOUT_S = 2


class Balancer:
    """Prefers the copies that are ready, and moves on from one that refuses the connection.

    It never repeats a request that a copy may have read.
    """

    def __init__(self, gate, kind):
        self.urls = [gate.url(role) for role in gate.roles if role.partition("-")[0] == kind]
        self._http = gate.http
        self._ready = dict.fromkeys(self.urls, True)

    def check_health(self, url):
        try:
            self._ready[url] = self._http.get(f"{url}/readyz", timeout=_HEALTH_TIMEOUT_S).is_success
        except httpx.TransportError:
            self._ready[url] = False

    def request(self, turn, method, path, **options):
        """The response, or None where the connection broke. `turn` picks the copy to try first."""
        first = turn % len(self.urls)
        with suppress(httpx.TransportError):
            for url in sorted(self.urls[first:] + self.urls[:first], key=lambda url: not self._ready[url]):
                try:
                    return self._http.request(method, url + path, **options)
                except httpx.ConnectError:
                    self._ready[url] = False
        return None
