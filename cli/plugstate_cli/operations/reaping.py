"""Tearing down idle sessions with the plugs that this process has loaded."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Literal, NamedTuple

from plugstate._api import CheckedEntry, Job, RunOptions, carry_out
from plugstate._api.preview import preview
from plugstate._contract.wire.runs import Origin
from plugstate._contract.wire.state import Listing
from plugstate.errors import ApiError, RunFailed
from plugstate_cli.operations.naming import by_name
from plugstate_cli.operations.reap_checks import signs_in_origin, signs_in_state
from plugstate_cli.operations.walk import Missed, read_each
from plugstate_cli.output.phrases import count
from plugstate_cli.output.tally import Tally
from plugstate_cli.output.terminal import say, trace
from plugstate_cli.target import Target


class Due(NamedTuple):
    """A session that is to be torn down."""

    session_id: str
    last_run_at: datetime
    """From the list, by the service's clock. A session that has run since is left alone."""


class Result(NamedTuple):
    word: Literal["to be torn down", "torn down", "left alone", "skipped", "failed"]
    why: str = ""
    origin: Origin | None = None
    """The origin of the session's last run. Set if a teardown from that commit might succeed."""


IS_BUSY = Result("left alone", "it is busy with another run")


@dataclass(frozen=True)
class Reaper:
    target: Target
    entries: Sequence[CheckedEntry]
    origin: Origin | None
    """Where `entries` come from."""
    options: RunOptions
    force: bool = False

    def job(self, session_id: str, idle_since: datetime | None = None) -> Job:
        options = replace(self.options, if_idle_since=idle_since)
        return Job(self.entries, session_id, "teardown", options)

    def has_work(self, session_id: str, listing: Listing) -> bool:
        """With --only, a session that never used the plug is passed over."""
        job = self.job(session_id)
        if not job.is_partial or (entry := job.entries[0]).key is None:
            return True
        held = by_name(listing.records + listing.displaced).keys() | by_name(listing.interrupted)
        return any(
            each.plug == entry.plug.name and each.id in (entry.id, entry.moved_from)
            for each in held
        )

    def obstacle(self, session_id: str, listing: Listing | Missed) -> Result | None:
        if isinstance(listing, Missed):
            return _result_of(listing)
        if listing.active_run:
            return IS_BUSY
        if self.force:
            return None
        job = self.job(session_id)
        seen = preview(job, listing)
        signs = list(signs_in_state(job, seen, listing))
        if seen.records and not (signs or seen.failure):
            return None
        try:
            origin = self.target.iam.sessions.get(session_id).origin
        except ApiError as error:
            return Result("failed", str(error))
        if signs := signs or list(signs_in_origin(job, seen, self.origin, origin)):
            return Result("skipped", "; ".join(signs), origin)
        if seen.failure:
            trace(seen.failure)
            return Result("failed", str(seen.failure), origin)
        return None

    def tear_down_each(
        self, sessions: Iterable[Due], tally: Tally, *, dry_run: bool = False
    ) -> Iterator[tuple[Due, Result]]:
        """Each is read and checked again first, since the plan is old by now."""
        for session, listing in read_each(self.target, sessions):
            if obstacle := self.obstacle(session.session_id, listing):
                yield session, obstacle
            else:
                yield session, Result("to be torn down") if dry_run else self._run(session, tally)

    def _run(self, session: Due, tally: Tally) -> Result:
        host = replace(self.target.host, warn=partial(tally.warn, session.session_id))
        job = self.job(session.session_id, session.last_run_at)
        try:
            orphans = carry_out(self.target.service, job, host).orphans
        except RunFailed as failure:
            trace(failure)
            return _result_of(Missed.of(failure) or Missed("failed", failure))
        except BaseException:
            say(f'the teardown of session "{session.session_id}" may be unfinished.')
            raise
        has_kept = orphans and not job.is_partial
        return Result("torn down", f"{count(len(orphans), 'orphan')} kept" if has_kept else "")


def _result_of(missed: Missed) -> Result:
    if missed.code == "not_idle":
        return Result("left alone", "it was used after it was listed")
    if missed.code in ("run_active", "teardown_pending"):
        return IS_BUSY
    return Result("failed", str(missed.error))
