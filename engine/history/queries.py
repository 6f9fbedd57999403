"""Reading an org's history from another process, since only its decider holds it. Both directions are sealed."""

from heapq import nlargest
from typing import Any

from msgspec import Struct
from msgspec.json import decode, encode

from holdgate.engine.history.histories import Histories
from holdgate.engine.history.ledgers import Ledger, Ledgers, start_of, total_since
from holdgate.engine.history.org import History
from holdgate.engine.policy.remembering.keys import is_made_of
from holdgate.schemas.commands import ReadHistory, Reply

MOST_ROWS = 2000
"""In one answer, shared among its listings."""


class Listed(Struct, array_like=True):
    ledger: str
    window_ms: int
    per: tuple[str, ...]
    """A limit with an id keeps its ledger when this is edited, and the keys from before no longer count."""


class Query(Struct):
    now: int
    totals: list[tuple[str, str]] = []
    """With `marks`: the ledgers and keys to copy into the excerpt."""
    marks: list[tuple[str, str]] = []
    listings: list[Listed] = []
    search: str = ""
    """Lists only the keys that hold this text."""
    most: int = 100
    """Of each listing's rows."""


class Row(Struct, array_like=True):
    key: str
    used: int
    """With `reserved`."""
    reserved: int


class Listing(Struct, array_like=True):
    keys: int
    """How many have a total. `rows` has the largest."""
    rows: list[Row]


class Answer(Struct):
    excerpt: list[Any]
    listings: list[Listing]
    totals_kept: int

    def history(self) -> History:
        """Gives the same verdict as the whole, on a call that reads only what was asked for."""
        history = History.load(self.excerpt[0])
        history.reserved = {(ledger, key): amount for ledger, key, amount in self.excerpt[1]}
        history.totals.size = self.totals_kept
        return history


def answer_sealed_as(command_id: str) -> str:
    return f"{command_id} answer"


def answer(histories: Histories | None, command: ReadHistory) -> Reply:
    packed = histories.unseal(command.org, command.id, command.query) if histories else None
    if histories is None or packed is None:
        return Reply(id=command.id, status="unknown", detail="the worker cannot open the question")
    query, history = decode(packed, type=Query), histories.of(command.org)
    excerpt = History()
    excerpt.lost_until = history.lost_until
    _copy(history.totals, excerpt.totals, query.totals)
    _copy(history.marks, excerpt.marks, query.marks)
    reserved = [(*place, history.reserved[place]) for place in query.totals if place in history.reserved]
    most = min(query.most, max(MOST_ROWS // (len(query.listings) or 1), 1))
    listings = [_listing(history, each, query, most) for each in query.listings]
    found = Answer([excerpt.dump(), reserved], listings, history.totals.size)
    sealed = histories.seal(command.org, answer_sealed_as(command.id), encode(found))
    return Reply(id=command.id, status="done", note=sealed)


def _copy(source: Ledgers, target: Ledgers, places: list[tuple[str, str]]) -> None:
    for name, key in places:
        if ledger := source.by_name.get(name):
            copy = target.by_name.setdefault(name, Ledger(ledger.keep_ms, ledger.grain_ms))
            copy.overflow = ledger.overflow
            if key in ledger.entries:
                copy.entries[key] = ledger.entries[key]


def _listing(history: History, listed: Listed, query: Query, most: int) -> Listing:
    name = listed.ledger
    start, ledger = start_of(listed.window_ms, query.now), history.totals.by_name.get(name)
    entries, search = ledger.entries if ledger else {}, query.search.strip().casefold()
    used = {key: total_since(series, start) for key, series in entries.items() if search in key.casefold()}
    reserved = {
        key: amount
        for (held_in, key), amount in history.reserved.items()
        if held_in == name and search in key.casefold()
    }
    for key, amount in reserved.items():
        used[key] = used.get(key, 0) + amount
    keys = [key for key, total in used.items() if total and is_made_of(key, listed.per)]
    largest = nlargest(most, keys, key=used.__getitem__)
    return Listing(len(keys), [Row(key, used[key], reserved.get(key, 0)) for key in largest])
