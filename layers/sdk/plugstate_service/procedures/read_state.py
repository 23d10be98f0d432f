"""The procedures by which a run reads its session's values."""

from plugstate._contract.content import Content
from plugstate._contract.history import VersionInfo
from plugstate._contract.manifest import RecordName
from plugstate._contract.replies import describe_history, describe_state
from plugstate._contract.times import as_datetime
from plugstate._contract.wire.base import SessionRequest
from plugstate._contract.wire.state import ActiveRun, History, HistoryRequest, Listing
from plugstate.errors import ApiError, run_finished
from plugstate_service.rules import lifecycle, unreadable
from plugstate_service.rules.head import Head, Sealed, StoredVersion, TokenClaims
from plugstate_service.rules.integrity import mismatch
from plugstate_service.rules.records import after_sweep
from plugstate_service.rules.refusals import no_such_session
from plugstate_service.runtime.environment import Environment
from plugstate_service.storage.write_path import retry_on_conflict


def list_state(env: Environment, run: TokenClaims, request: SessionRequest) -> Listing:
    """Return every record of the session, or fail. A record is never skipped."""

    def attempt(now: int) -> Listing:
        head, found = env.store.head_and_records(run.session_id)
        head = _admit(head, run, now)
        shown = _as_shown(head, now)
        being_swept = head.manifest.entries.keys() - shown.manifest.entries.keys()
        records = {}
        for name in dict.fromkeys([*head.manifest.entries, *found]):
            if name is None:
                raise unreadable.altered(None)
            if name not in being_swept and (
                sealed := verified_record(env, head, name, found.get(name))
            ):
                records[name] = sealed
        opened = {
            name: env.envelope.open(run, head.key, name, each) for name, each in records.items()
        }
        return describe_state(shown.manifest, head.revision, opened, _other_run(shown, run))

    return retry_on_conflict(env.clock, attempt)


def _admit(head: Head | None, run: TokenClaims, now: int) -> Head:
    """Return the head if this run may read it now."""
    if run.read_only_until_ms is None:
        return lifecycle.held(head, run, now)[0]
    if run.read_only_until_ms <= now:
        raise run_finished(run.run_id)
    if head is None:
        raise no_such_session(run.session_id)
    return head


def _as_shown(head: Head, now: int) -> Head:
    """A read-only run sees what the next run would: no expired run, and no torn-down records."""
    return after_sweep(lifecycle.as_of(head, now).head)


def _other_run(head: Head, run: TokenClaims) -> ActiveRun | None:
    if head.run is None or head.run.fence == run.fence:
        return None
    started_at = as_datetime(head.run.started_ms)
    return ActiveRun(run_id=head.run.run_id, kind=head.run.kind, started_at=started_at)


def verified_record(
    env: Environment, head: Head, name: RecordName, read: Sealed | None
) -> Sealed | None:
    """What the record holds under `head`, or an error if it is damaged.

    A plain read can see one half of a transaction, so only a snapshot can show damage.
    """
    if mismatch(head.manifest, name, read):
        read = env.store.record_under(head, name)
        if damage := mismatch(head.manifest, name, read):
            raise damage
    return read


def history(env: Environment, run: TokenClaims, request: HistoryRequest) -> History:
    """Return a record's last five earlier values, and those that are set aside, newest first."""
    name = RecordName(request.id, request.plug)

    def attempt(now: int) -> list[StoredVersion | None]:
        head = _admit(env.store.head(run.session_id), run, now)
        places = _as_shown(head, now).archive.places_of(name, now)
        return env.store.versions_under(head, places) if places else []

    versions, errors = [], []
    for version in retry_on_conflict(env.clock, attempt):
        try:
            versions.append(_open(env, run, name, version))
        except ApiError as error:
            if error.code != "state_unreadable":
                raise
            errors.append(error)
    if errors and not versions:
        raise errors[0]
    return describe_history(versions, unreadable=len(errors))


def _open(
    env: Environment, run: TokenClaims, name: RecordName, version: StoredVersion | None
) -> tuple[VersionInfo, Content]:
    try:
        if version and version.name.plug == name.plug:
            return version.info, env.envelope.open(run, version.key, version.name, version.sealed)
    except ApiError as error:
        if error.details.get("cause") != "altered":
            raise
    raise unreadable.altered_history(name)
