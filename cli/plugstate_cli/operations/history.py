"""A record's earlier values, and storing one of them again."""

from plugstate._client.run_client import PlugState
from plugstate._contract.manifest import RecordName
from plugstate._contract.wire.sessions import SessionView
from plugstate._contract.wire.state import History, Version
from plugstate.errors import PlugstateError
from plugstate_cli.operations import bringing_back
from plugstate_cli.operations.naming import Wanted, by_name, name_of, set_aside_of
from plugstate_cli.output.phrases import count, orphans_command
from plugstate_cli.output.terminal import say, warn
from plugstate_cli.target import Target

_NONE = (
    "has no earlier value. A moved record takes them to its new id, and a teardown deletes those "
    "that are not set aside."
)


def read_history(target: Target, wanted: Wanted) -> History:
    view = target.iam.sessions.get(wanted.session_id)
    histories = _histories(target.reader(wanted.session_id), view, wanted)
    if not histories:
        say(f'"{wanted.id}" {_NONE}')
        return History(versions=[])
    history = histories[wanted.pick(histories, "history", target.flags)]
    if history.unreadable:
        warn(f"{count(history.unreadable, 'earlier value')} could not be read.")
    return history


def restore(target: Target, wanted: Wanted, revision: int) -> None:
    session_id = wanted.session_id
    target.iam.sessions.get(session_id)  # A run would make a session of a mistyped id.
    with target.maintenance(session_id) as client:
        state, view = client.sessions.plug_state, target.iam.sessions.get(session_id)
        histories = _histories(state, view, wanted)
        # A revision counts the session's writes, so it belongs to one plug at most.
        found = {
            version.revision: (name, version)
            for name, history in histories.items()
            for version in history.versions
        }
        if revision in found:
            name, version = found[revision]
            _store_again(target, state, view, name, version, histories[name])
            return
    # Raised after the run, which would otherwise be listed as failed.
    if not found:
        raise PlugstateError(f'Nothing was changed: "{wanted.id}" {_NONE}')
    raise PlugstateError(
        f'The history of "{wanted.id}" has no revision {revision}. Nothing was changed. It '
        f"has {', '.join(map(str, sorted(found)))}."
    )


def _histories(state: PlugState, view: SessionView, wanted: Wanted) -> dict[RecordName, History]:
    if wanted.plug:
        names = [RecordName(wanted.id, wanted.plug)]
    else:
        known = [*by_name(view.records), *by_name(view.set_aside), *by_name(view.cleared)]
        names = wanted.among(known)
    histories = {name: state.history(*name) for name in names}
    return {name: each for name, each in histories.items() if each.versions}


def _store_again(
    target: Target,
    state: PlugState,
    before: SessionView,
    name: RecordName,
    version: Version,
    history: History,
) -> None:
    is_orphan = name in by_name(before.orphans)
    is_torn_down = bringing_back.restore_follows_teardown(before, name, version, history.versions)
    # Of the reasons that a `set` can give, only this one sets the replaced value aside.
    written = state.set(*name, version.value, why="inputs_changed", inputs=version.inputs)
    if is_orphan or is_torn_down:  # A `set` takes the orphan mark off, but no entry owns it yet.
        state.report_orphans(before.orphans, tearing_down=[name] if is_torn_down else [])
    if name in map(name_of, set_aside_of(before, version.revision)):
        state.forget_set_aside(*name, [version.revision])
    say(f"the {name} holds the value of revision {version.revision} again.")
    if set_aside_of(target.iam.sessions.get(before.session_id), written.revision):
        which = ["--revision", str(written.revision), *target.flags]
        warn(
            "the value that it held is set aside. If that points at another resource, delete that "
            f"one. See it with: {orphans_command('show', before.session_id, *name, which)}"
        )
    if version.why == "inputs_changed":
        warn("if the plug's inputs have changed since, put them back before its teardown.")
    for warning in () if is_orphan else bringing_back.side_effects(before, name, target.flags):
        warn(warning)
    warn(f"the value may be out of date. {bringing_back.CHECK_THE_RESOURCE}")
