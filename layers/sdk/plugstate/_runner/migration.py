"""From a stored value to `ctx.persisted.value`: validate it or migrate it, in memory."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, Literal, NamedTuple

from pydantic import JsonValue

from plugstate._plugs.plug import DROP
from plugstate._plugs.schema import Mismatch, Shaped, StateSchema
from plugstate._runner.active_plug import ActivePlug
from plugstate._runner.failures import failed, is_own
from plugstate._runner.left_out import paths_left_out

_UNCHANGED = "The record is unchanged."


class Loaded(NamedTuple):
    fate: Literal["fits", "migrates", "drops"]
    shaped: Shaped[Any] | None
    is_rewritten: bool = False
    """A value that fits is written back too, if loading it made up a default."""
    withheld: Sequence[str] = ()
    """The paths of the stored parts that the schema ignores, or that the migration left out."""


def load_value(plug: ActivePlug, stored: JsonValue) -> Loaded:
    schema = plug.entry.plug._persisted
    assert schema is not None
    try:
        loaded = _load(plug, schema, stored)
    except Exception as error:  # pydantic passes on what a validator raises, except ValueError.
        if is_own(error):
            raise
        failure = plug.blame("state", f"a validator of {schema.name}", error, _UNCHANGED)
        raise failure from plug.redactor.safe_cause(error)
    if loaded.shaped:
        plug.redactor.hide(loaded.shaped.stored, keys=loaded.shaped.data_keys)
        for warning in loaded.shaped.warnings:
            plug.warn(warning)
    return loaded


def _load(plug: ActivePlug, schema: StateSchema[Any], stored: JsonValue) -> Loaded:
    data_keys: Sequence[str]
    try:
        shaped = schema.load(stored)
        return Loaded("fits", shaped, shaped.stored != stored, shaped.ignored)
    except Mismatch as mismatch:
        problem = f"the stored value no longer fits {schema.name} ({mismatch})"
        data_keys = mismatch.data_keys
    plug.redactor.hide(stored, keys=data_keys)
    # Outside the `except`, so that the mismatch does not become the context of a hook's error.
    return _migrate(plug, schema, stored, problem)


def _migrate(plug: ActivePlug, schema: StateSchema[Any], stored: JsonValue, problem: str) -> Loaded:
    hook, drop = plug.spell("on_migrate"), plug.spell("DROP")
    if not plug.has("on_migrate"):
        raise failed(
            "on_migrate",
            f"{problem} and the plug has no {hook}. {_UNCHANGED} Add an {hook} that converts it "
            f"or returns {drop}.",
            plug.entry,
        )
    advice = f"It ran because {problem}. {_UNCHANGED} Fix {hook}."
    migrated = plug.call("on_migrate", deepcopy(stored), advice=advice)
    if migrated is None:
        raise failed(
            "on_migrate",
            f"{problem} and {hook} returned None. {_UNCHANGED} Return the new value, or {drop} "
            "to start without state.",
            plug.entry,
        )
    if migrated is DROP:
        return Loaded("drops", None)
    try:
        shaped = schema.dump(migrated)
    except Mismatch as mismatch:
        problem = f"returned a value that does not fit {schema.name} ({mismatch})"
    else:
        left_out = paths_left_out(stored, shaped.stored)
        return Loaded("migrates", shaped, True, list(dict.fromkeys([*shaped.ignored, *left_out])))
    raise plug.failure("on_migrate", f"{problem}. {_UNCHANGED} Fix {hook}.")
