"""The way into an audit, for the command line and for the test harnesses."""

from collections.abc import Sequence
from contextlib import closing

from plugstate._audit.comparison import Comparison, Finding, PlugEvidence
from plugstate._audit.providers import Providers, why_not_audited
from plugstate._audit.values import BLANK, ValuePattern
from plugstate._config.entries import CheckedEntry
from plugstate._contract.wire.state import Listing

__all__ = [
    "BLANK",
    "Comparison",
    "Finding",
    "PlugEvidence",
    "Providers",
    "ValuePattern",
    "audit_session",
    "why_not_audited",
]


def audit_session(
    entries: Sequence[CheckedEntry], session_id: str, listing: Listing
) -> list[Finding]:
    """Audit a store of one session, in which nothing changes meanwhile.

    Raises `RunFailed` if an `on_list` fails. It does so too if no entry can be audited, since a
    test would take the empty result for agreement.
    """
    if entries and all(map(why_not_audited, entries)):
        raise entries[0].failure(f"it cannot be audited: {why_not_audited(entries[0])}.")
    with closing(Providers(entries)) as providers:
        comparison = Comparison(entries, providers.list())
        comparison.add_session(session_id, listing)
        comparison.add_lists(providers.list())
    if providers.failures:
        raise providers.failures[0]
    return list(comparison.findings())
