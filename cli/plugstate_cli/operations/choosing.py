"""The sessions that `export` and `check` are asked about, and their records."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from plugstate._contract.wire.state import Listing
from plugstate.errors import PlugstateError
from plugstate_cli.operations.walk import Missed, find_sessions, may_hold_records, read_each
from plugstate_cli.output.tally import Tally
from plugstate_cli.target import Target


class Chosen(NamedTuple):
    session_id: str
    labels: dict[str, str]
    may_hold_records: bool
    interrupted_count: int
    set_aside_count: int


def one_or_all(
    target: Target, session_id: str | None, labels: Mapping[str, str]
) -> Iterable[Chosen]:
    if session_id is None:
        return (
            Chosen(
                each.session_id,
                each.labels,
                may_hold_records(each),
                each.interrupted_count,
                each.set_aside_count,
            )
            for each in find_sessions(target, labels)
        )
    view = target.iam.sessions.get(session_id)
    if not labels.items() <= view.labels.items():
        raise PlugstateError(f'Session "{session_id}" does not have the labels that were given.')
    return [Chosen(session_id, view.labels, True, len(view.interrupted), len(view.set_aside))]


def read_records(
    target: Target, sessions: Iterable[Chosen], tally: Tally
) -> Iterator[tuple[Chosen, Listing]]:
    """One that cannot be read is left out with a warning, and counted as unreadable or failed."""
    for session, listing in read_each(target, sessions):
        if isinstance(listing, Missed):
            tally.warn(session.session_id, f"it is left out. {listing.error}")
            tally.results["unreadable" if listing.code == "state_unreadable" else "failed"] += 1
        else:
            yield session, listing
