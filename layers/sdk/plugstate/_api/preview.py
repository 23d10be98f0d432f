"""What a run would do to the stored state. It calls only `on_migrate`, and writes nothing."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from plugstate._contract.manifest import RecordName
from plugstate._contract.wire.state import Listing, Orphan
from plugstate._remote.loops import RunLoops
from plugstate._runner.active_plug import ActivePlug, RunScope
from plugstate._runner.job import Host, Job
from plugstate._runner.migration import load_value
from plugstate._runner.survey import Survey
from plugstate.errors import RunFailed


class RecordPreview(NamedTuple):
    name: RecordName
    fate: Literal["fits", "migrates", "drops", "fails"]
    problem: str | None
    changed_inputs: frozenset[str]
    ignored: Sequence[str] = ()
    """The paths of the parts of the stored value that the plug would not get."""


@dataclass
class Preview:
    records: list[RecordPreview] = field(default_factory=list)
    """Those that an entry owns, by their names after the moves."""
    orphans: list[Orphan] = field(default_factory=list)
    moves: dict[RecordName, RecordName] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    """The warnings that loading the values gives."""
    failure: RunFailed | None = None
    """The first failure that the run would meet."""


def preview(job: Job, listing: Listing) -> Preview:
    try:
        survey = Survey(job, listing)
    except RunFailed as failure:
        return Preview(failure=failure)
    result = Preview(orphans=survey.orphans, moves=survey.moves)
    try:
        if job.kind == "session":
            survey.check_room()
    except RunFailed as failure:
        result.failure = failure
    host = Host(warn=result.warnings.append)
    with closing(RunLoops(host.stopper)) as loops:
        scope = RunScope(job, survey, host, loops)
        for entry in job.entries:
            if entry.key is None or entry.key not in survey.stored.values:
                continue
            changed = survey.changed_inputs(entry)
            try:
                loaded = load_value(ActivePlug(entry, scope), survey.stored.values[entry.key])
                result.records.append(
                    RecordPreview(entry.key, loaded.fate, None, changed, loaded.withheld)
                )
            except RunFailed as failure:
                result.records.append(RecordPreview(entry.key, "fails", str(failure), changed))
                result.failure = result.failure or failure
    return result
