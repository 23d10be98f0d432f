"""A plug's inputs: parsing what people typed, and spelling it so that two runs can compare it."""

from collections.abc import Iterator, Mapping
from datetime import date
from math import isfinite
from typing import Any, Generic, TypeVar

from pydantic import JsonValue, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails, to_json, to_jsonable_python

from plugstate._plugs.pydantic_schema import parts
from plugstate._plugs.schema import SECRET, Mismatch, Secret

_T = TypeVar("_T")

_WHOLE = "with"
_WANT_TEXT = ("string_type", "bytes_type", "path_type", "url_type", "uuid_type")


class PydanticInputs(Generic[_T]):
    def __init__(self, declared: Any) -> None:
        self._adapter: TypeAdapter[_T] = parts.adapter_of(declared)
        self.name: str = self._adapter.validator.title
        self._keeps_extras = any(
            "allow" in (node.get("extra_behavior"), node.get("extra_fields_behavior"))
            for node in parts.schema_nodes(self._adapter.core_schema)
        )

    def parse_inputs(self, inputs: object) -> _T:
        """Uses lax mode, since people type these, but refuses an unknown key as a likely typo."""
        problems = [f"{key}: unknown key" for key in self._unknown_keys(inputs)]
        try:
            parsed = self._adapter.validate_python(inputs)
        except ValidationError as error:
            problems += [
                f"{'.'.join(map(str, each['loc'])) or _WHOLE}: {_explain(each)}"
                for each in error.errors()
                if each["type"] not in parts.UNKNOWN_KEY or self._keeps_extras
            ]
        if problems:
            raise Mismatch("; ".join(problems))
        return parsed

    def comparable(self, inputs: _T) -> Mapping[str, JsonValue | Secret]:
        value = inputs.root if parts.is_root_model(inputs) else inputs
        if parts.has_fields(value):
            value = _steady_fields(value, with_defaults=True)
        elif not isinstance(value, Mapping):
            value = {_WHOLE: value}
        secret = (key for key, each in value.items() if isinstance(each, parts.SECRETS))
        return {**_spell_each(value), **{str(_spell(key)): SECRET for key in secret}}

    def _unknown_keys(self, inputs: object) -> list[str]:
        try:
            if not self._keeps_extras:
                self._adapter.validate_python(inputs, extra="forbid")
        except ValidationError as error:
            unknown = (each["loc"] for each in error.errors() if each["type"] in parts.UNKNOWN_KEY)
            return list(dict.fromkeys(".".join(map(str, place)) for place in unknown))
        return []


def _explain(problem: ErrorDetails) -> str:
    """YAML reads 1.10 and 007 as numbers, and making text of those would give "1.1" and "7"."""
    offers_text = "'" in problem.get("ctx", {}).get("expected", "")  # A Literal or an Enum.
    wants_text = problem["type"] in _WANT_TEXT or offers_text
    if wants_text and isinstance(problem["input"], (int, float, date)):
        return f"{problem['msg']}. Put it in quotes"
    return problem["msg"]


def _spell(value: Any) -> JsonValue:
    if parts.is_root_model(value):
        return _spell(value.root)
    if parts.has_fields(value):
        # Without defaults, or a field that an upgrade adds would change the input around it.
        return _spell_each(_steady_fields(value, with_defaults=False))
    if isinstance(value, Mapping):
        return _spell_each(value)
    if isinstance(value, parts.SEQUENCES + parts.SETS):
        items = [_spell(each) for each in value if not isinstance(each, parts.SECRETS)]
        return sorted(items, key=to_json) if isinstance(value, parts.SETS) else items
    if isinstance(value, (Iterator, *parts.SECRETS)):  # Reading an iterator would use it up.
        return None
    try:
        spelled: JsonValue = to_jsonable_python(value, bytes_mode="hex")
    except ValueError:
        return type(value).__name__  # Its repr may hold an address.
    return repr(spelled) if isinstance(spelled, float) and not isfinite(spelled) else spelled


def _spell_each(named: Mapping[Any, Any]) -> dict[str, JsonValue]:
    shown = {key: each for key, each in named.items() if not isinstance(each, parts.SECRETS)}
    return {str(_spell(key)): _spell(shown[key]) for key in sorted(shown, key=str)}


def _steady_fields(model: Any, *, with_defaults: bool) -> dict[str, Any]:
    """Its fields as `with` names them, except for those that a factory makes up on each run."""
    found = {}
    for name, field in parts.fields_of(model).items():
        value = getattr(model, name)
        was_given = name in getattr(model, "model_fields_set", ())
        if field.default_factory and not was_given:
            first, second = _default(model, field), _default(model, field)
            if first != second:
                continue
        if with_defaults or field.is_required() or _spell(value) != _default(model, field):
            found[parts.key_read(name, field)] = value
    return found | parts.extras_of(model)


def _default(model: Any, field: FieldInfo) -> JsonValue:
    others = {name: getattr(model, name) for name in parts.fields_of(model)}
    try:
        return _spell(field.get_default(call_default_factory=True, validated_data=others))
    except Exception:  # A factory may read a variable that is unset when the input is given.
        return None
