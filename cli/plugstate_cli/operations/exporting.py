"""Writing sessions' records as lines that `import` reads."""

from collections.abc import Iterable, Iterator

from plugstate._contract.wire.exported import ExportedRecord
from plugstate._contract.wire.state import Listing
from plugstate.errors import PlugstateError
from plugstate_cli.operations.choosing import Chosen, read_records
from plugstate_cli.operations.naming import by_name, name_of
from plugstate_cli.output.phrases import count
from plugstate_cli.output.tally import Tally, tallied
from plugstate_cli.output.terminal import show_json_text
from plugstate_cli.target import Target


def export(target: Target, sessions: Iterable[Chosen]) -> None:
    with tallied("session") as tally:
        for session, listing in read_records(target, _with_records(sessions, tally), tally):
            for line in _lines(session, listing):
                show_json_text(line.line())
            tally.results["exported"] += 1
            if listing.active_run:
                tally.warn(session.session_id, "it had an active run, so its records may change.")
    if lacking := tally.results["unreadable"] + tally.results["failed"]:
        raise PlugstateError(
            f"The export lacks {count(lacking, 'session')}, named above. Fix the causes, and "
            "export each with --session."
        )


def _with_records(sessions: Iterable[Chosen], tally: Tally) -> Iterator[Chosen]:
    for session in sessions:
        if session.interrupted_count:
            tally.warn(session.session_id, "its interrupted creates cannot be exported.")
        if session.set_aside_count:
            tally.warn(session.session_id, "its set-aside values cannot be exported.")
        if session.may_hold_records:
            yield session
        else:
            tally.results["without records"] += 1


def _lines(session: Chosen, listing: Listing) -> Iterator[ExportedRecord]:
    inputs, orphans = by_name(listing.inputs), by_name(listing.orphans)
    maybe_deleted = by_name(listing.maybe_deleted)
    for record in listing.displaced + listing.records:
        name = name_of(record)
        yield ExportedRecord(
            session_id=session.session_id,
            id=record.id,
            plug=record.plug,
            value=record.value,
            inputs=inputs[name].digests if name in inputs else {},
            reason=orphans[name].reason if name in orphans else None,
            maybe_deleted=name in maybe_deleted,
            labels=session.labels,
            exported=True,
        )
