"""How writes and the sweep change a session's records."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from plugstate._contract.history import VersionInfo
from plugstate._contract.limits import KEPT_VERSIONS
from plugstate._contract.manifest import Manifest, RecordName
from plugstate._contract.wire.base import Reason, Why
from plugstate.errors import ApiError
from plugstate_service.rules.head import (
    Change,
    Head,
    Sealed,
    StoredVersion,
    TokenClaims,
    WrappedKey,
)
from plugstate_service.rules.lifecycle import has_leftovers, held

# 25 of the largest records cost 850 write units in a transaction; a partition takes 1,000 a second.
SWEEP_BATCH = 25


def admit(head: Head | None, claims: TokenClaims, now: int, expected_revision: int | None) -> Head:
    """Return the head if this run may write to it now."""
    head, _ = held(head, claims, now)
    check_revision(head, expected_revision)
    return head


def check_revision(head: Head, expected_revision: int | None) -> None:
    if expected_revision not in (None, head.revision):
        raise ApiError(
            "stale_revision",
            f"The session is at revision {head.revision}, not the expected one. Nothing was "
            "changed. If the write is still wanted, send it again at that revision.",
            revision=head.revision,
        )


def written(head: Head, manifest: Manifest, key: WrappedKey | None = None) -> Head:
    """The head after an accepted write. The data key goes when the last record goes."""
    key = (key or head.key) if manifest.entries else None
    return replace(head, revision=head.revision + 1, manifest=manifest, key=key)


def copy_to_history(
    head: Head, name: RecordName, sealed: Sealed | None, why: Why, now: int
) -> Change:
    """Copy what the record holds into the history. Follow it with `written`."""
    if sealed is None or head.key is None:
        return Change(head)
    info = VersionInfo(head.revision + 1, now, why)
    archive, place = head.archive.keep(name, why, info.revision, now)
    version = StoredVersion(name, sealed, head.key, info)
    return Change(replace(head, archive=archive), keep={place: version})


def repaired(head: Head, name: RecordName) -> Head:
    """A record that has been overwritten or cleared is no longer unreadable."""
    failure = head.found_unreadable
    is_named = failure and (failure.id, failure.plug) == name
    return replace(head, found_unreadable=None) if is_named else head


def cleared(
    head: Head, name: RecordName, sealed: Sealed | None, why: Why, now: int, *, keep_marker: bool
) -> Change:
    """The item is deleted even if the manifest lacks it, as after a restore from a backup."""
    head = repaired(head, name)
    change = copy_to_history(head, name, sealed, why, now)
    manifest = head.manifest.remove(name, keep_marker=keep_marker)
    archive = change.head.archive.trim(manifest.entries)
    if head.state == "torn_down":  # No sweep follows, so its history is deleted now.
        archive = archive.without_ring_of(name)
    keep = {place: each for place, each in change.keep.items() if place in archive.places(now)}
    return Change(written(replace(head, archive=archive), manifest), keep=keep, delete=[name])


def reported(
    head: Head, orphans: Mapping[RecordName, Reason], tearing_down: Sequence[RecordName] | None
) -> Change:
    assert head.run is not None
    manifest = head.manifest.report(orphans).tearing_down(tearing_down, head.run.kind)
    head = replace(head, run=head.run._replace(reported=True))
    return Change(written(head, manifest))


def after_sweep(head: Head) -> Head:
    """The head without the records and the history that a successful teardown is deleting."""
    if head.teardown is None:
        return head
    manifest = head.manifest.remove(*head.manifest.owned)
    archive = head.archive.without(head.archive.abandoned(manifest.entries))
    return replace(head, manifest=manifest, archive=archive)


def is_sweepable(head: Head, fence: str) -> bool:
    """Only the teardown that set `deleting` is swept, so a late or repeated event does nothing."""
    return head.teardown is not None and head.teardown.fence == fence


def sweep(head: Head | None, fence: str) -> Change | None:
    if head is None or not is_sweepable(head, fence):
        return None
    batch = head.manifest.owned[:SWEEP_BATCH]
    manifest = head.manifest.remove(*batch)
    rings = head.archive.abandoned(manifest.entries)[: (SWEEP_BATCH - len(batch)) // KEPT_VERSIONS]
    head = written(replace(head, archive=head.archive.without(rings)), manifest)
    if not has_leftovers(head):
        head = replace(head, state="torn_down", teardown=None)
    return Change(head, delete=batch)
