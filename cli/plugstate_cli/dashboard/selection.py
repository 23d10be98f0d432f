"""Filtering, ranking and paging the sessions that were read. This module does no I/O."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from math import ceil
from typing import NamedTuple

from plugstate._contract.wire.sessions import SessionSummary
from plugstate_cli.dashboard.attention import ABANDONED_DAYS, Problem, Urgency, is_idle, problems
from plugstate_cli.dashboard.query import Query, Show

ROWS_PER_PAGE = 100
_LABELS_OFFERED = 50


class Row(NamedTuple):
    session: SessionSummary
    problems: list[Problem]

    def has(self, urgency: Urgency) -> bool:
        return any(each.urgency is urgency for each in self.problems)


class BulkFilter(NamedTuple):
    """The filter, in the terms of the commands that go through many sessions."""

    labels: list[str]
    idle_days: int
    due: int
    """How many sessions `reap` would find."""


class Selection(NamedTuple):
    rows: list[Row]
    counts: dict[Show, int]
    page: int
    pages: int
    skipped: int
    common_labels: list[str]
    bulk: BulkFilter | None
    """None during a search that no label can replace, since the commands cannot search."""


_SHOWN: dict[Show, Callable[[Row], bool]] = {
    "all": lambda row: True,
    "attention": lambda row: bool(row.problems),
    "leaks": lambda row: row.has(Urgency.LEAK),
    "abandoned": lambda row: row.has(Urgency.ABANDONED),
    "running": lambda row: row.session.last_outcome is None,
}


def select(sessions: Sequence[SessionSummary], query: Query, now: datetime) -> Selection:
    named = [each for each in sessions if _is_named(each, query)]
    rows = [
        Row(each, list(problems(each, now)))
        for each in named
        if query.state in (None, each.state) and (not query.idle or is_idle(each, query.idle, now))
    ]
    counts = {show: sum(map(is_shown, rows)) for show, is_shown in _SHOWN.items()}
    shown = sorted(filter(_SHOWN[query.show], rows), key=_rank)
    pages = max(1, ceil(len(shown) / ROWS_PER_PAGE))
    # The list may have shrunk since the link to this page was made.
    page = min(query.page, pages)
    skipped = (page - 1) * ROWS_PER_PAGE
    on_page = shown[skipped : skipped + ROWS_PER_PAGE]
    common = [pair for pair, uses in _label_uses(sessions).most_common(_LABELS_OFFERED) if uses > 1]
    return Selection(on_page, counts, page, pages, skipped, common, _bulk_filter(named, query, now))


def _is_named(session: SessionSummary, query: Query) -> bool:
    """Whether it matches the search and has the labels."""
    if query.label and not set(query.label) <= set(_pairs(session)):
        return False
    texts = session.session_id, *map("=".join, session.labels.items())
    return any(query.search.casefold() in text.casefold() for text in texts)


def _bulk_filter(named: Sequence[SessionSummary], query: Query, now: datetime) -> BulkFilter | None:
    labels = query.label
    if query.search:
        # A label that holds the text, and that every match has, picks the very same sessions.
        shared = (pair for pair, uses in _label_uses(named).items() if uses == len(named))
        found = [pair for pair in shared if query.search.casefold() in pair.casefold()]
        if not found:
            return None
        labels = sorted({*labels, found[0]})
    days = query.idle or ABANDONED_DAYS
    due = sum(each.state == "open" and is_idle(each, days, now) for each in named)
    return BulkFilter(labels, days, due)


def _pairs(session: SessionSummary) -> list[str]:
    """The labels that `--label NAME=VALUE` can spell."""
    return [f"{name}={value}" for name, value in session.labels.items() if "=" not in name]


def _label_uses(sessions: Sequence[SessionSummary]) -> Counter[str]:
    return Counter(pair for session in sessions for pair in _pairs(session))


def _rank(row: Row) -> tuple[int, float, str]:
    urgency = row.problems[0].urgency if row.problems else len(Urgency)
    return urgency, -row.session.last_run_at.timestamp(), row.session.session_id
