"""`reap` from start to end: find the sessions, show the plan, ask, and report on each."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from itertools import count as numbers

from plugstate._contract.wire.runs import Origin
from plugstate._contract.wire.sessions import SessionSummary
from plugstate._contract.wire.state import Listing
from plugstate.errors import PlugstateError
from plugstate_cli.operations.reap_checkout import Checkouts
from plugstate_cli.operations.reaping import Due, Reaper, Result
from plugstate_cli.operations.walk import find_sessions, may_hold_records, read_each
from plugstate_cli.output import phrases
from plugstate_cli.output.tally import Tally, tallied
from plugstate_cli.output.terminal import show


def reap(
    reaper: Reaper,
    labels: Mapping[str, str],
    idle_since: datetime | None,
    checkouts: Checkouts | None,
    confirm: Callable[[int], None] | None,
) -> None:
    """`confirm` gets the number of sessions, and may raise. Without it, this is a dry run."""
    with tallied("session") as tally:
        plan = _Plan(reaper, checkouts, tally)
        plan.make(labels, idle_since)
        if confirm is None:
            plan.finish_dry_run()
        elif plan.size:
            confirm(plan.size)
            plan.carry_out()
    skipped, failed = tally.results["skipped"], tally.results["failed"]
    if skipped or failed:
        other_ways = "--force" if checkouts else "--checkout or --force"
        advice = (
            f" For a skipped one, use its own checkout, or give {other_ways}." if skipped else ""
        )
        raise PlugstateError(
            f"{phrases.count(skipped + failed, 'session')} {'could' if confirm else 'would'} not "
            f"be torn down. Fix the causes above, and run this again.{advice}"
        )


class _Plan:
    def __init__(self, reaper: Reaper, checkouts: Checkouts | None, tally: Tally) -> None:
        self._reaper = reaper
        self._checkouts = checkouts
        self._tally = tally
        self._here: list[Due] = []
        self._by_origin: dict[Origin, list[Due]] = defaultdict(list)
        """The sessions that are torn down from their own commit."""

    @property
    def size(self) -> int:
        return len(self._here) + sum(map(len, self._by_origin.values()))

    def make(self, labels: Mapping[str, str], idle_since: datetime | None) -> None:
        reaper = self._reaper
        for summary, listing in read_each(reaper.target, self._find(labels, idle_since)):
            session, name = Due(summary.session_id, summary.last_run_at), _describe(summary)
            if isinstance(listing, Listing) and not reaper.has_work(session.session_id, listing):
                continue
            obstacle = reaper.obstacle(session.session_id, listing)
            if summary.unreadable and isinstance(listing, Listing):
                obstacle = Result("failed", "its labels cannot be read. `sessions show` says why.")
            if obstacle is None:
                self._here.append(session)
                show(f"{name}: {self._word(Result('to be torn down'))}")
            elif self._checkouts and obstacle.origin:
                self._by_origin[obstacle.origin].append(session)
                show(f"{name}: to be tried from {phrases.origin(obstacle.origin)}")
            else:
                self._report(name, obstacle)

    def finish_dry_run(self) -> None:
        self._tally.results[self._word(Result("to be torn down"))] += len(self._here)
        self._visit_checkouts(lambda session: session.session_id, dry_run=True)

    def carry_out(self) -> None:
        counter = numbers(1)

        def name(session: Due) -> str:
            return f"[{next(counter)}/{self.size}] {session.session_id}"

        for session, result in self._reaper.tear_down_each(self._here, self._tally):
            self._report(name(session), result)
        self._visit_checkouts(name, dry_run=False)

    def _visit_checkouts(self, name: Callable[[Due], str], *, dry_run: bool) -> None:
        def report(session: Due, result: Result) -> None:
            self._report(name(session), result)

        for origin, sessions in self._by_origin.items():
            assert self._checkouts is not None
            self._checkouts.reap(origin, sessions, report, dry_run=dry_run)

    def _find(
        self, labels: Mapping[str, str], idle_since: datetime | None
    ) -> Iterator[SessionSummary]:
        job = self._reaper.job("any")  # An unknown --only is refused here.
        # One plug's orphans outlive their session's teardown, and can still be torn down by it.
        is_by_record = job.is_partial and job.entries[0].key is not None
        found = find_sessions(
            self._reaper.target,
            labels,
            state=None if is_by_record else "open",
            idle_since=idle_since,
        )
        for each in found:
            if not is_by_record or may_hold_records(each) or each.interrupted_count:
                yield each

    def _report(self, name: str, result: Result) -> None:
        word, why = self._word(result), result.why
        if result.origin:
            why = f"{why.removesuffix('.')}. It last ran from {phrases.origin(result.origin)}."
        self._tally.results[word] += 1
        show(f"{name}: {word}: {why}" if why else f"{name}: {word}")

    def _word(self, result: Result) -> str:
        only = self._reaper.options.only
        return f'"{only}" {result.word}' if only and "torn down" in result.word else result.word


def _describe(session: SessionSummary) -> str:
    records = phrases.count(session.record_count, "record")
    facts = [f"idle {phrases.age(session.last_run_at)}", records, phrases.labels(session.labels)]
    return f"{session.session_id} ({', '.join(filter(None, facts))})"
