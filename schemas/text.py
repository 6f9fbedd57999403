"""Model output is hostile text. This makes it safe to look at."""

import re

# Printable as far as Unicode's categories go, yet they draw nothing.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def visible(text: str, keep: str = "") -> str:
    """Control, invisible and direction-changing characters as escapes, but for those in `keep`."""
    if text.isprintable() and not _BLANK.search(text):
        return text
    return "".join(
        char if char in keep or (char.isprintable() and not _BLANK.match(char)) else ascii(char)[1:-1]
        for char in text
    )


def one_line(json: bytes) -> bytes:
    """In valid JSON, a line can end only where a space could stand."""
    return json.replace(b"\n", b" ").replace(b"\r", b" ")
