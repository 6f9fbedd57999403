"""A program's arguments, read against the options that are known to be safe."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

_OPTION = re.compile(r"--?[a-zA-Z]")


@cache
def _spell_out(listing: str) -> list[str]:
    """`-ab --long` is -a, -b and --long."""
    return [
        option
        for item in listing.split()
        for option in ([item] if item.startswith("--") else [f"-{letter}" for letter in item[1:]])
    ]


@dataclass(frozen=True)
class Reader:
    """How a program that only reads is called. An option that is not listed, or is abbreviated, asks."""

    flags: str = ""
    """Take no separate value. `*` admits every option, for a program that has no unsafe one."""
    paths: str = ""
    """Take a value that may name a file."""
    texts: str = ""
    """Take a value that names no file to read."""
    attached: str = ""
    """Short options whose optional value follows with no space."""
    runs: str = ""
    """Unsafe options that run another program."""
    script: str | None = None
    """If set, the first operand is a pattern or a script, unless one of these options is given."""
    recursive: str | bool = False
    """Whether it descends into directories, or the options that make it."""
    needs: str = ""
    """It only reads when one of these options is given."""
    operands: str | None = None
    """If set, the operands, joined by newlines, must match this in full."""
    files: bool = True
    """Whether operands name files."""
    prints: bool = False
    """It shows the content of every file that it is given."""
    kinds: dict[str, str] = field(init=False, compare=False)

    def __post_init__(self) -> None:
        listings = {"flag": self.flags, "path": self.paths, "text": self.texts, "attached": self.attached}
        kinds = {option: kind for kind, listing in listings.items() for option in _spell_out(listing)}
        object.__setattr__(self, "kinds", kinds)


class Arguments(NamedTuple):
    options: list[tuple[str, str]]
    operands: list[str]
    unlisted: list[str]

    def values(self, listing: str) -> list[str]:
        wanted = _spell_out(listing)
        return [value for option, value in self.options if option in wanted]

    def has(self, listing: str) -> bool:
        """Counts an abbreviation of a long option too."""
        wanted = _spell_out(listing)
        unlisted = set(self.unlisted)
        return any(
            option == full or (len(option) > 3 and option in unlisted and full.startswith(option))
            for option, _ in self.options
            for full in wanted
        )


def read_arguments(words: list[str], reader: Reader, *, stop_at_operand: bool = False) -> Arguments:
    found = Arguments([], [], [])
    rest = iter(words)
    for word in rest:
        if word == "--":
            found.operands.extend(rest)
        elif word == "-" or not word.startswith("-"):
            found.operands.append(word)
            if stop_at_operand:
                found.operands.extend(rest)
        else:
            for option, value in _split(word, reader):
                kind = reader.kinds.get(option)
                if value is None and kind in ("path", "text"):
                    value = next(rest, "")
                    # Versions of a program differ on what takes a value, so this may be an option after all.
                    if _OPTION.match(value) and option not in ("-e", "--regexp"):
                        found.unlisted.append(option)
                found.options.append((option, value or ""))
                if kind is None and not option[1].isdigit():
                    found.unlisted.append(option)
    return found


def _split(word: str, reader: Reader) -> list[tuple[str, str | None]]:
    if word.startswith("--"):
        option, equals, value = word.partition("=")
        return [(option, value if equals else None)]
    options: list[tuple[str, str | None]] = []
    for end, letter in enumerate(word[1:], 2):
        if reader.kinds.get(f"-{letter}", "flag") != "flag":
            return [*options, (f"-{letter}", word[end:] or None)]
        options.append((f"-{letter}", None))
    return list(dict.fromkeys(options))


NO_OPTIONS = Reader()
