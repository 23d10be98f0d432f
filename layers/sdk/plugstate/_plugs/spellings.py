"""Finding a stored text in a message, in whichever way an HTTP client or a repr has spelled it.

Escapes can be combined in too many ways to list, so this decodes the message instead.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import urlsplit

Span = tuple[int, int]

_SHORTEST = 3  # Hiding every "1" would leave a message that nobody can read.
_SHORTEST_WITHIN_WORDS = 8
_LAYERS = 4  # Such as JSON inside a URL inside a repr.
_HOST_AND_PORT = re.compile(r"[\w.-]+:\d+")
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_ESCAPE = re.compile(
    r"""  (?P<bytes>    (?: (?: % | \\+x ) [0-9a-f]{2} )+ )
        | (?P<wide>     \\+ (?-i:U) 00(?:0[0-9a-f]|10) [0-9a-f]{4} )
        | (?P<utf16>    (?: \\+u [0-9a-f]{4} )+ )
        | (?P<control>  \\+ [bfnrt]? )
        | (?P<entity>   & \#? \w{1,10} ; )
        | (?P<punycode> xn-- [a-z0-9-]+ )
        | \+
    """,
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)


def find_spellings(texts: Iterable[str], message: str) -> list[Span]:
    """Where `message` holds any of `texts`, or a part of one that is an address. In order."""
    wanted = {form.lower() for text in texts for part in _parts(text) for form in _forms(part)}
    found: list[Span] = []
    origins = [(at, at + 1) for at in range(len(message))]
    for _ in range(_LAYERS + 1):
        found += [(origins[start][0], origins[end - 1][1]) for start, end in _find(wanted, message)]
        if not _ESCAPE.search(message):
            break
        message, origins = _decode_layer(message, origins)
    return _merged(found)


def _parts(text: str) -> list[str]:
    """Clients quote the host and the path of a URL separately."""
    with suppress(ValueError):
        if "://" in text or _HOST_AND_PORT.fullmatch(text):
            url = urlsplit(text if "://" in text else f"//{text}")
            parts = (url.hostname, url.path.strip("/"), url.query, url.username, url.password)
            return [text, *filter(None, parts)]
    return [text]


def _forms(text: str) -> Iterator[str]:
    """A stored text may itself hold what looks like an escape, so it is decoded as messages are."""
    for _ in range(_LAYERS + 1):
        yield text
        text = _ESCAPE.sub(_decode, text)


def _find(wanted: Iterable[str], message: str) -> list[Span]:
    lowered = message.lower()
    present = [each for each in wanted if len(each) >= _SHORTEST and each in lowered]
    patterns = (
        re.escape(each)
        if len(each) >= _SHORTEST_WITHIN_WORDS
        else rf"(?<!\w){re.escape(each)}(?!\w)"
        for each in present
    )
    return [match.span() for each in patterns for match in re.finditer(each, message, re.I)]


def _decode_layer(message: str, origins: list[Span]) -> tuple[str, list[Span]]:
    """`origins` says, for each character, where it stood in the message as it was given."""
    decoded: list[Span] = []
    done = 0
    for match in _ESCAPE.finditer(message):
        start, end = match.span()
        decoded += origins[done:start]
        decoded += [(origins[start][0], origins[end - 1][1])] * len(_decode(match))
        done = end
    return _ESCAPE.sub(_decode, message), decoded + origins[done:]


def _decode(match: re.Match[str]) -> str:
    escape = match[0]
    digits = re.sub(r"[%\\xXuU]", "", escape)
    try:
        match match.lastgroup:
            case "bytes":
                return bytes.fromhex(digits).decode()
            case "wide":
                return chr(int(digits, 16))
            case "utf16":
                return bytes.fromhex(digits).decode("utf-16-be", "surrogatepass")
            case "control":
                return _CONTROLS.get(escape[-1].lower(), "")
            case "entity":
                import html  # Only a run that fails needs it.

                return html.unescape(escape)
            case "punycode":
                return escape[4:].encode().decode("punycode")
    except UnicodeError:
        return bytes.fromhex(digits).decode("latin-1") if match["bytes"] else escape
    return " "


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged
