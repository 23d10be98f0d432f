"""The signs that a session ran with another blaise.yml, or other plugs, than `reap` has."""

from collections.abc import Iterator

from plugstate._api import Job
from plugstate._api.preview import Preview
from plugstate._contract.wire.runs import Origin
from plugstate._contract.wire.state import Listing
from plugstate_cli.operations.naming import by_name, name_of


def signs_in_state(job: Job, seen: Preview, listing: Listing) -> Iterator[str]:
    known = by_name(listing.orphans)
    for orphan in seen.orphans:
        if name_of(orphan) not in known:
            yield f"the {name_of(orphan)} would become an orphan ({orphan.reason})"
    for record in seen.records:
        if record.fate == "drops":
            yield f"its migration would drop the {record.name}"
        elif changed := ", ".join(sorted(record.changed_inputs)):
            yield f"the {record.name} was created with other inputs ({changed})"
        elif record.ignored:
            yield f"its plug would not get all of the {record.name} ({', '.join(record.ignored)})"
    if not job.is_partial:
        owned = {entry.key for entry in job.entries} | seen.moves.keys() | known.keys()
        for name in sorted(by_name(listing.interrupted).keys() - owned):
            yield f"no entry could clean up the interrupted create of the {name}"


def signs_in_origin(
    job: Job, seen: Preview, ours: Origin | None, its: Origin | None
) -> Iterator[str]:
    """Where no record shows which plugs the session has, only its file's path can."""
    if ours and its and ours.file != its.file and not (seen.records or job.is_partial):
        yield f"it ran with another file than {ours.file}"
