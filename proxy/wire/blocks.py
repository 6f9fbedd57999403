"""Calls that a stream opens at an index, fills with fragments of their arguments, and stops."""

from holdgate.proxy.wire.limits import MAX_READINGS, Unreadable
from holdgate.proxy.wire.values import Object


class Fragments:
    """The fragments that one kind of client gives to one block."""

    def __init__(self) -> None:
        self.fragments: list[str] = []
        self.at_stop: int | None = None

    def stop(self) -> None:
        if self.at_stop not in (None, len(self.fragments)):
            raise Unreadable("the stream ends a content block twice, with different input")
        self.at_stop = len(self.fragments)

    def texts(self) -> list[str]:
        """Some clients act when the block stops, and others read on."""
        return ["".join(self.fragments), "".join(self.fragments[: self.at_stop])]


class Block:
    def __init__(self) -> None:
        self.copies: list[Object] = []
        """Each thing that the stream says of the call, other than a fragment."""
        self.by_index = Fragments()
        self.as_latest = Fragments()
        """For a client that ignores indexes, and gives each fragment to the last call that began."""

    def add(self, copy: Object) -> None:
        if len(self.copies) >= MAX_READINGS:
            raise Unreadable(f"the stream states one tool call more than {MAX_READINGS} times")
        self.copies.append(copy)


class Blocks:
    def __init__(self) -> None:
        self.calls: list[Block] = []
        self._by_index: dict[int | None, Block] = {}

    def open(self, index: int | None) -> Block:
        if index is not None and index in self._by_index:  # some clients would join the two, names and all
            raise Unreadable("the stream starts two tool calls at one index")
        self.calls.append(block := Block())
        self._by_index[index] = self._by_index[None] = block
        return block

    def at(self, index: int | None) -> Block | None:
        return self._by_index.get(index)

    def feed(self, index: int | None, fragment: str) -> bool:
        """Returns whether a call has begun there."""
        if block := self.at(index):
            block.by_index.fragments.append(fragment)
            self.calls[-1].as_latest.fragments.append(fragment)
        return block is not None

    def stop(self, index: int | None) -> None:
        if block := self.at(index):
            block.by_index.stop()
        if self.calls and self.calls[-1].as_latest.at_stop is None:
            self.calls[-1].as_latest.stop()
