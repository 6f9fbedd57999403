"""Each org's share of one proxy."""

from collections import Counter


class Quota:
    def __init__(self, most: int) -> None:
        self.most = most
        self._in_flight: Counter[str] = Counter()

    def take(self, org: str) -> bool:
        if self._in_flight[org] >= self.most:
            return False
        self._in_flight[org] += 1
        return True

    def give_back(self, org: str) -> None:
        self._in_flight[org] -= 1

    def in_flight(self) -> int:
        return self._in_flight.total()
