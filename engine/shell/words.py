"""Words as a program receives them."""

import re

_MAX_SPELLINGS = 256
_BRACES = re.compile(r"\{([^{},]*,[^{}]*|[a-zA-Z]\.\.[a-zA-Z])\}")


class TooLarge(Exception):
    """A bound on the work was reached."""


def expand_braces(text: str) -> list[str]:
    done, pending = [], [text]
    while pending:
        text = pending.pop()
        if not (found := _BRACES.search(text)):
            done.append(text)
            continue
        body = found[1]
        first, last = sorted((ord(body[0]), ord(body[-1])))
        choices = body.split(",") if "," in body else [chr(code) for code in range(first, last + 1)]
        if len(done) + len(pending) + len(choices) > _MAX_SPELLINGS:
            raise TooLarge
        pending += [text[: found.start()] + choice + text[found.end() :] for choice in reversed(choices)]
    return done
