"""Finding what a migration left out of a value, in case it was an id. No I/O.

A migration may move, split or join texts. So an old text counts as kept if the new value has it
whole, or has all of its words in texts that are new.
"""

import re
from collections.abc import Iterator

from pydantic import JsonValue

from plugstate._plugs.redaction import is_field_name

# Shorter texts are mostly versions and flags, which a migration changes on purpose.
_SHORTEST_ID = 3
_WORD = re.compile(r"[^\W_]+")
_NAME_WITH_A_DIGIT_OR_DASH = re.compile(r"[A-Za-z_-]+[0-9]?[A-Za-z_-]+")


def paths_left_out(old: JsonValue, new: JsonValue) -> list[str]:
    old_texts = list(_texts(old))
    new_texts = {text for _, text in _texts(new, every_key=True)}
    changed = new_texts - {text for _, text in old_texts}
    new_words = {word for text in changed for word in _WORD.findall(text)}
    return [
        ".".join(path) or "the value"
        for path, text in old_texts
        if len(text) >= _SHORTEST_ID
        and not (text in new_texts or new_words.issuperset(_WORD.findall(text)))
    ]


def _texts(
    value: JsonValue, path: tuple[str, ...] = (), *, every_key: bool = False
) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each string and integer, and each key that may be an id, with a path that is safe to show."""
    if isinstance(value, list):
        for child in value:
            yield from _texts(child, (*path, "*"), every_key=every_key)
    elif isinstance(value, dict):
        for key, child in value.items():
            here = (*path, key if is_field_name(key) else "*")
            yield from _texts(child, here, every_key=every_key)
            if every_key or not (is_field_name(key) or _NAME_WITH_A_DIGIT_OR_DASH.fullmatch(key)):
                yield here, key.lower()
    elif isinstance(value, str | int) and not isinstance(value, bool):
        yield path, str(value).lower()
