"""Inputs that come from `!env`: filling them in, and keeping their text out of a refusal."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from plugstate._plugs.redaction import Redactor
from plugstate.errors import RunFailed

_T = TypeVar("_T")

_LOOKS_TYPED = re.compile(r"true|false|-?[\d.]+|[\[{].*", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Variable:
    """Takes the place of `!env NAME` while the file is read, so that no error can quote `text`."""

    name: str
    text: str = field(repr=False)

    def __repr__(self) -> str:
        return f"<{self.name}>"


def check_filled_in(inputs: object, check: Callable[[object], _T]) -> _T:
    """Call `check` with each variable's text. Its refusal names variables, and quotes none."""
    try:
        return check(_fill(inputs))
    except RunFailed as failure:
        refusal = shown = str(failure)
        places = list(_places(inputs, ()))
        for variable in sorted({each for _, each in places}, key=lambda each: -len(each.text)):
            redactor = Redactor(placeholder=repr(variable))
            redactor.hide(variable.text)
            hidden = redactor.redact(shown)
            # Hide the text only if the refusal really quotes it. If the refusal is the same without
            # the variable, the text merely equals one of the refusal's own words.
            if hidden != shown and _refusal(check, inputs, without=variable) != refusal:
                shown = hidden
            if failure.__cause__ and not redactor.safe_cause(failure.__cause__):
                failure.__cause__ = None
        notes = dict.fromkeys(_note(place, variable, refusal) for place, variable in places)
        failure.args = (shown + "".join(notes),)
        raise


def _refusal(check: Callable[[object], object], inputs: object, without: Variable) -> str | None:
    try:
        check(_fill(inputs, without))
    except RunFailed as failure:
        return str(failure)
    return None


def _note(place: tuple[object, ...], variable: Variable, refusal: str) -> str:
    """A sentence about the variable, if the refusal is about its input or one that holds it."""
    paths = [".".join(map(str, place[:length])) or "with" for length in range(len(place) + 1)]
    is_refused = re.search(rf"(\(|; ){re.escape(paths[-1])}[.:]", refusal)
    is_in_refused = any(f"({path}: " in refusal or f"; {path}: " in refusal for path in paths)
    if is_refused or is_in_refused or "checking its inputs raised" in refusal:
        if not variable.text:
            return f" The variable {variable.name} is empty."
        if variable.text != variable.text.strip():
            return f" The variable {variable.name} begins or ends with white space."
    if not is_refused:
        return ""
    as_text = ", which !env gives as text, never as a number, boolean or list"
    looks_typed = _LOOKS_TYPED.fullmatch(variable.text)
    return f" {paths[-1]} is the variable {variable.name}{as_text if looks_typed else ''}."


def _fill(value: object, without: Variable | None = None) -> object:
    if isinstance(value, Variable):
        return repr(value) if value == without else value.text
    if isinstance(value, list | tuple | set):
        return type(value)(_fill(each, without) for each in value)
    if not isinstance(value, Mapping):
        return value
    filled = {_fill(key, without): _fill(each, without) for key, each in value.items()}
    if len(filled) < len(value):
        raise RunFailed("a variable gives a mapping the same key twice. Remove one of the two.")
    return filled


def _places(
    value: object, place: tuple[object, ...]
) -> Iterator[tuple[tuple[object, ...], Variable]]:
    if isinstance(value, Variable):
        yield place, value
    elif isinstance(value, Mapping):
        for key, each in value.items():
            yield from _places(key, (*place, key))
            yield from _places(each, (*place, key))
    elif isinstance(value, list | tuple | set):
        for index, each in enumerate(value):
            yield from _places(each, (*place, index))
