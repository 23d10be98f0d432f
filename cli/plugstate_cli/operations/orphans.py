"""Showing and forgetting what an id holds: a record, an interrupted create or set-aside values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pydantic import JsonValue

from plugstate._client.run_client import PlugState
from plugstate._contract.manifest import RecordName
from plugstate._contract.wire.base import Reason
from plugstate._contract.wire.sessions import RecordInfo, SessionView
from plugstate._contract.wire.state import InterruptedCreate, Record, SetAside
from plugstate.errors import WHY, ApiError, PlugstateError
from plugstate_cli.operations.bringing_back import new_forget_run_id
from plugstate_cli.operations.naming import Wanted, by_name, name_of, set_aside_of
from plugstate_cli.output.phrases import WHY_SET_ASIDE, count, timestamp
from plugstate_cli.output.terminal import say, warn
from plugstate_cli.target import Target


@dataclass(frozen=True)
class _Held:
    """What a session holds under one name, as far as the operator asked for it."""

    name: RecordName
    has_record: bool
    info: RecordInfo | None
    record: Record | None = field(repr=False)
    reason: Reason | None
    damage: str | None
    create: InterruptedCreate | None
    set_aside: Sequence[SetAside]


def read_value(target: Target, wanted: Wanted, revision: int | None) -> JsonValue:
    state, held = _look(target, wanted, False, revision)
    if held.has_record:
        if held.record is None:
            raise PlugstateError(f"The value cannot be read. {held.damage}")
        _mention_set_aside(held.set_aside)
        value: JsonValue = held.record.value
        return value
    if not held.set_aside:
        assert held.create is not None
        raise PlugstateError(f"There is no value to show. {_describe_create(held.create)}")
    newest, *older = held.set_aside
    history = state.history(*held.name)
    values: dict[int, JsonValue] = {each.revision: each.value for each in history.versions}
    if newest.revision not in values:
        raise PlugstateError(f"The set-aside value of revision {newest.revision} cannot be read.")
    say(_describe_set_aside(newest))
    _mention_set_aside(older)
    return values[newest.revision]


def forget(
    target: Target,
    wanted: Wanted,
    *,
    only_interrupted: bool,
    revision: int | None,
    confirm: Callable[[], None],
) -> None:
    """No run is held during `confirm`, so this looks again before it forgets anything."""
    _, held = _look(target, wanted, only_interrupted, revision)
    _say_what_is_lost(held)
    confirm()
    with target.maintenance(wanted.session_id, run_id=new_forget_run_id()) as client:
        state, view = client.sessions.plug_state, target.iam.sessions.get(wanted.session_id)
        is_unchanged = _holdings(view, state, wanted, only_interrupted, revision) == [held]
        if is_unchanged:
            _forget(state, held)
    if not is_unchanged:
        raise PlugstateError(
            f'What "{wanted.id}" holds has changed meanwhile. Nothing was forgotten. Look again.'
        )


def _look(
    target: Target, wanted: Wanted, only_interrupted: bool, revision: int | None
) -> tuple[PlugState, _Held]:
    """Also gives the read-only run that it used."""
    view, state = target.iam.sessions.get(wanted.session_id), target.reader(wanted.session_id)
    found = _holdings(view, state, wanted, only_interrupted, revision)
    what = "interrupted create" if only_interrupted else "record"
    if revision is not None:
        what = f"value set aside at revision {revision} from"
    wanted.pick([each.name for each in found], what, target.flags)
    return state, found[0]


def _holdings(
    view: SessionView,
    state: PlugState,
    wanted: Wanted,
    only_interrupted: bool,
    revision: int | None,
) -> list[_Held]:
    creates = by_name(view.interrupted) if revision is None else {}
    set_aside = [] if only_interrupted else set_aside_of(view, revision)
    wants_record = revision is None and not only_interrupted
    records, damage = _read(state) if wants_record else ({}, None)
    infos = by_name(view.records) if wants_record else {}
    # An item that someone added to the table by hand is named only by the error that it causes.
    names = {*infos, *_named_by(damage)} if damage else set(records)
    reasons = {name_of(each): each.reason for each in view.orphans}
    # A value that another plug set aside there does not make a record's id ambiguous.
    fitting = wanted.among([*names, *creates]) or wanted.among(by_name(set_aside))
    return [
        _Held(
            name,
            has_record=name in names,
            info=infos.get(name),
            record=records.get(name),
            reason=reasons.get(name),
            damage=damage.message if damage else None,
            create=creates.get(name),
            set_aside=[each for each in set_aside if name_of(each) == name],
        )
        for name in fitting
    ]


def _read(state: PlugState) -> tuple[dict[RecordName, Record], ApiError | None]:
    try:
        listing = state.list()
    except ApiError as error:
        if error.code != "state_unreadable":
            raise
        return {}, error
    return by_name(listing.displaced + listing.records), None


def _named_by(damage: ApiError | None) -> list[RecordName]:
    if damage and "id" in damage.details:
        return [RecordName(damage.details["id"], damage.details["plug"])]
    return []


def _say_what_is_lost(held: _Held) -> None:
    if held.has_record:
        if held.reason:
            say(f"the {held.name} is an orphan: {WHY[held.reason]}.")
        else:
            warn(
                f"the {held.name} is not an orphan. Without it, its plug will create its resource "
                "again."
            )
        if held.damage:
            warn(f"its value cannot be read now, and will be lost unseen. {held.damage}")
        _mention_set_aside(held.set_aside)
    elif held.create:
        say(_describe_create(held.create))
        _mention_set_aside(held.set_aside)
        return
    else:
        for each in held.set_aside:
            say(_describe_set_aside(each))
    say("forgetting deletes nothing at the provider, and nothing will point at its resource.")


def _forget(state: PlugState, held: _Held) -> None:
    if held.has_record:
        state.clear(*held.name)
        say(f"the {held.name} is forgotten.")
        if held.create:
            warn("its interrupted create is still listed. Forget that with --interrupted.")
    elif held.create:
        state.resolve_interrupted(*held.name)
        say(f"forgot {count(held.create.count, 'interrupted create')}.")
    else:
        state.forget_set_aside(*held.name, [each.revision for each in held.set_aside])
        say(f"forgot {count(len(held.set_aside), 'set-aside value')}.")


def _mention_set_aside(others: Sequence[SetAside]) -> None:
    if others:
        options = " or ".join(f"--revision {each.revision}" for each in others)
        warn(f"this leaves out {count(len(others), 'set-aside value')}. Pick one with {options}.")


def _describe_set_aside(aside: SetAside) -> str:
    return (
        f"the value of revision {aside.revision} was set aside from the {name_of(aside)}, because "
        f"{WHY_SET_ASIDE[aside.why]}."
    )


def _describe_create(create: InterruptedCreate) -> str:
    later = f" So did {count(create.count - 1, 'later run')}." if create.count > 1 else ""
    return (
        f'Plug "{create.plug}" began to create "{create.id}" at {timestamp(create.started_at)} in '
        f'run "{create.run_id}", and stored no result.{later} If the provider made a resource '
        "then, nothing else points at it."
    )
