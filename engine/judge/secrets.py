"""Finds secrets in text, by their shape or by what introduces them.

The text is hostile, so every scan is linear: a pattern is bounded, consumes what it reads, or can start
only once in a run of like characters.
"""

import re
from collections.abc import Iterator
from itertools import chain

REDACTED = "[redacted]"

_Span = tuple[int, int]

_TOKEN = r"""(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))(
    sk-[\w-]{16,} | hg_[\w-]{20,} | gh[pousr]_\w{16,} | github_pat_\w{16,}
  | gl(?:pat|rt|dt|ptt|cbt|oas|soat)-[\w.-]{16,} | (?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16,}
  | AIza[\w-]{20,} | ya29\.[\w.-]{16,} | GOCSPX-[\w-]{16,} | (?:xox[a-z]|xapp)-[\w-]{10,}
  | [sr]k_(?:live|test)_\w{10,} | whsec_[\w+/=]{16,} | pypi-Ag[\w-]{16,} | SG\.[\w-]{16}[\w.-]+
  | (?:npm|hf|gsk|r8|shpat|dop_v1|lin_api)_[A-Za-z0-9]{20,} | xai-[A-Za-z0-9]{20,} | hv[sb]\.[\w-]{20,}
  | AGE-SECRET-KEY-\w{16,} | eyJ[\w-]{12,}(?:\.[\w-]*){0,4}
)"""
# A quote before a space or a pipe closes a search pattern, as in `grep "password=" src`.
_VALUE = r"""(
    (?: "(?![\s|"]|\Z)(?:\\.|[^"\\])*+"? | '(?![\s|']|\Z)[^']*+'? | \\"(?![\s|]|\\")[^"]*+"?
      | \[[^\]]*+\]? | \{[^}]*+\}? | \\[^"] | [^\s"'\\] )++
)"""


def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.VERBOSE | re.DOTALL)


# In each of these the first group is the secret.
_SHAPES = [
    _compiled(pattern)
    for pattern in (
        _TOKEN,
        r"(-----BEGIN[A-Z0-9 ]{1,40}PRIVATE[ ]KEY[A-Z ]{0,8}-----.*?(?:-----END[A-Z0-9 ]{1,60}-----|\Z))",
        r"://(?!git@)([^\s/]+)@",
        r"://([^\s/:@]*+:(?!\d+/)[^\s@]{1,256}+)@",  # a password with a slash in it
        r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord\.com/api/webhooks)/([\w/-]+)",
        r"""(?i)(?:authorization|cookie):[ \t]*+((?:=\\?"[^\s"][^"\n]*+"|[^\n'"])++)""",
        r"(?i)\bbearer[ ]((?![a-z]+\s)[\w.~+/=-]{12,})",
        r"""(?<!\S)(?:-[a-zA-Z]{0,5}u[ \t]*+|--(?:proxy-)?user[ \t=]++)
            (?=["']?(?!HEAD|\d+:\d+\s)[\w.@-]{0,128}+:[^\s/])"""
        + _VALUE,
        r"(?i)\b(?:identified\s++by|(?:with|encrypted|login\s++\S{1,64}+)\s++password)\s++" + _VALUE,
        r"""(?i)<(?:password|secret|token|api_?key)>([^\s<"'][^<]*+)""",
    )
]
# Short flags that take a secret only after a certain program.
_PROGRAM_FLAGS = [
    (_compiled(rf"\b(?:{program})\s"), _compiled(rf"(?<!\S)(?:{flag}){_VALUE}"))
    for program, flag in (
        (r"mysql[a-z]{0,8}|mariadb[a-z-]{0,8}|7za?", "-p"),
        (r"sshpass|mongo[a-z]{0,8}|(?:docker|podman|az|oc|registry)[ ]login", r"-p[ \t]*+"),
        (r"redis-cli|valkey-cli", r"-a[ \t]*+"),
        (r"zip|unzip|sqlcmd", r"-P[ \t]*+"),
        (r"curl", r"-b[ \t]++"),
    )
]
_NAMED = [
    re.compile(r"""(?<![\w.-])([\w.-]++)\\?["']?\]?(?:=>[ \t]*|=(?!=)|[ \t]++(?:=>|:?=(?!=))[ \t]*)"""),
    re.compile(r"""(?<![\w.-])([\w.-]++)(?:\\?["']\s*+:\s*|:(?![:/])[ \t]*)"""),
    re.compile(r"(?<!\S)--?(\w[\w-]*+)[ \t]++(?![-<>|&;])"),
    re.compile(r"\b(?:set|setx|setenv|config)[ ](?:--?\w++[ ])?(?=([\w.-]++)[ ])\1[ ]++(?![-<>|&;])"),
]
_NAMED_VALUE = _compiled(_VALUE)
_PLACEHOLDER = re.compile(
    r"(?i:bearer|basic|token)? ?(?:\$\{?[A-Z_][A-Z0-9_]*\}?|\.[*+])?|(?i:true|false|null|none)"
)

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRET_WORDS = ("password", "passwd", "passphrase", "secret", "token", "apikey", "accesskey", "secretkey")
_SECRET_LAST_WORDS = re.compile("pass|pwd|pw|auth|authorization|cookies?|credentials?|passwords|secrets|sig")
_ABOUT_A_SECRET = re.compile("file|path|dir|name|count|limit|budget|type|length|env|stdin|ttl|url|usage")
_PLAIN_KEYS = re.compile("sort|primary|foreign|partition|cache|public|idempotency|issue|project|object")

_RUN = re.compile(r"[A-Za-z0-9+/_-]{24,}={0,2}")
_PIECE = re.compile(r"[A-Za-z0-9]+")
_HEX = re.compile(r"[0-9a-f]+|[0-9A-F]+")
_CHANGE = re.compile(r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])|[0-9](?=[A-Za-z])")
_LONG_HEX = re.compile(r"[0-9a-fA-F]{32,}")
_COMMIT_ID_LENGTH = 40


def has_credentials(text: str) -> bool:
    return any(_credentials(text))


def redact_secrets(text: str) -> str:
    """Also hides long hexadecimal, which may be a key, but is too often a digest to count as a credential."""
    digests = (run.span() for run in _LONG_HEX.finditer(text) if len(run[0]) != _COMMIT_ID_LENGTH)
    parts: list[str] = []
    done = 0
    for start, end in sorted(chain(_credentials(text), digests)):
        if start > done or not parts:
            parts += text[done:start], REDACTED
        done = max(done, end)
    return "".join(parts) + text[done:]


def is_secret_field(name: str, value: str) -> bool:
    """Whether a variable, flag or field of this name makes its value a secret."""
    return _names_secret(name, value) and not _is_placeholder(value)


def _names_secret(name: str, value: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or _ABOUT_A_SECRET.fullmatch(words[-1]):
        return False
    # Only what follows the last dot counts, or `token.py:12` would be an assignment.
    if any(word.lower().endswith(_SECRET_WORDS) for word in _WORD.findall(name.rpartition(".")[2])):
        return True
    if words == ["key"]:  # as often a sort key or a keystroke
        return re.match(r"[\"']?(?=[\w+/-]{8})(?:[\w+/-]{16}|\D{0,16}\d)", value) is not None
    if words[-1] == "key":
        return not _PLAIN_KEYS.fullmatch(words[-2])
    return name != "PWD" and _SECRET_LAST_WORDS.fullmatch(words[-1]) is not None


def _is_placeholder(value: str) -> bool:
    return _PLACEHOLDER.fullmatch(value.strip("\\\"' ,")) is not None


def _credentials(text: str) -> Iterator[_Span]:
    found = [shape.finditer(text) for shape in _SHAPES]
    found += [
        flag.finditer(text, ran.end()) for program, flag in _PROGRAM_FLAGS if (ran := program.search(text))
    ]
    yield from (match.span(1) for match in chain(*found) if not _is_placeholder(match[1]))
    for introduction in _NAMED:
        yield from _named_values(introduction, text)
    yield from _random_strings(text)


def _named_values(introduction: re.Pattern[str], text: str) -> Iterator[_Span]:
    position = 0
    while name := introduction.search(text, position):
        position = name.end()
        if _names_secret(name[1], text[position : position + 20]) and (
            value := _NAMED_VALUE.match(text, position)
        ):
            position = value.end()
            if not _is_placeholder(value[0]):
                yield value.span()


def _random_strings(text: str) -> Iterator[_Span]:
    for run in _RUN.finditer(text):
        pieces = [piece for piece in _PIECE.finditer(text, *run.span()) if not _HEX.fullmatch(piece[0])]
        # Base64 has a separator now and then. Paths and identifiers have one every few characters.
        if _looks_random([piece[0] for piece in pieces]):
            yield run.span()
        else:
            yield from (piece.span() for piece in pieces if _looks_random([piece[0]]))


def _looks_random(pieces: list[str]) -> bool:
    """Random text keeps changing between cases and digits, and has half the vowels that words have."""
    length = sum(map(len, pieces))
    if length < max(24, 7 * len(pieces)):
        return False
    text = " ".join(pieces)
    changes = len(_CHANGE.findall(text)) / length
    vowels = sum(map(text.lower().count, "aeiou")) / sum(map(str.isalpha, text))
    return changes >= 0.36 or (changes >= 0.2 and vowels < 0.3)
