"""What must still be true of the head when a commit lands.

Checking the version would be enough, except that a head restored from a backup can reach a version
that it had before.
"""

from plugstate_service.rules.head import Change, Head, Teardown, TokenClaims
from plugstate_service.storage.table import Clause


def condition(before: Head | None, change: Change, now: int) -> list[Clause] | None:
    if before is None:
        return None
    clauses = [head_is_unchanged(before)]
    if change.holder:
        clauses += run_is_still_active(change.holder), lease_has_not_run_out(now)
    if before.teardown:
        clauses.append(teardown_is_the_same(before.teardown))
    return clauses


def head_is_unchanged(before: Head) -> Clause:
    return Clause("version", "=", before.version)


def run_is_still_active(holder: TokenClaims) -> Clause:
    return Clause("fence", "=", holder.fence)


def lease_has_not_run_out(now: int) -> Clause:
    return Clause("lease", ">", now)


def teardown_is_the_same(teardown: Teardown) -> Clause:
    return Clause("teardown", "=", teardown.fence)
