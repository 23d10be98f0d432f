"""Which earlier values a session keeps, and where: pure rules, shared by every store.

Each record has a ring of places for its last values. A value that is set aside gets a place of its
own, which outlasts the ring. Every write stores this index again, so it names each record by a
short hash.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import NamedTuple, Self, get_args

from plugstate._contract import limits
from plugstate._contract.manifest import RecordName
from plugstate._contract.wire.base import SetAsideWhy, Why
from plugstate.errors import ApiError

SET_ASIDE_MS = limits.SET_ASIDE_DAYS * 86_400_000


class Place(NamedTuple):
    revision: int
    """The revision that began the ring, or that set the value aside."""
    slot: int | None
    """None for a value that is set aside."""


class Ring(NamedTuple):
    revision: int
    written: int

    @property
    def places(self) -> list[Place]:
        return [Place(self.revision, n) for n in range(min(self.written, limits.KEPT_VERSIONS))]


class VersionInfo(NamedTuple):
    """When and why a value left its record."""

    revision: int
    at_ms: int
    why: Why


class SetAsideEntry(NamedTuple):
    record: str
    revision: int
    expires_ms: int


def sets_aside(why: Why) -> bool:
    return why in get_args(SetAsideWhy)


@dataclass(frozen=True)
class Archive:
    rings: Mapping[str, Ring] = field(default_factory=dict)
    """The one written longest ago comes first."""
    set_aside: Sequence[SetAsideEntry] = ()

    def aside(self, now: int) -> list[SetAsideEntry]:
        return [each for each in self.set_aside if each.expires_ms > now]

    def places(self, now: int) -> set[Place]:
        """The places in use. A store deletes the values at all others, or lets them expire."""
        in_rings = {place for ring in self.rings.values() for place in ring.places}
        return in_rings | {Place(each.revision, None) for each in self.aside(now)}

    def has_ring(self, name: RecordName) -> bool:
        return _hash(name) in self.rings

    def places_of(self, name: RecordName, now: int) -> list[Place]:
        record = _hash(name)
        aside = [Place(each.revision, None) for each in self.aside(now) if each.record == record]
        return aside + (self.rings[record].places if record in self.rings else [])

    def keep(self, name: RecordName, why: Why, revision: int, now: int) -> tuple[Self, Place]:
        """Find a place for the value that leaves the record at `revision`."""
        record = _hash(name)
        if sets_aside(why):
            self._check_room(name, now)
            aside = (*self.aside(now), SetAsideEntry(record, revision, now + SET_ASIDE_MS))
            return replace(self, set_aside=aside), Place(revision, None)
        rings = dict(self.rings)
        ring = rings.pop(record, Ring(revision, 0))
        rings[record] = ring._replace(written=ring.written + 1)
        return replace(self, rings=rings), Place(ring.revision, ring.written % limits.KEPT_VERSIONS)

    def forget(self, name: RecordName, revisions: Iterable[int]) -> Self:
        gone = {(_hash(name), revision) for revision in revisions}
        left = [each for each in self.set_aside if (each.record, each.revision) not in gone]
        return replace(self, set_aside=tuple(left))

    def move(self, source: RecordName, target: RecordName) -> Self:
        """The ring follows its record, unless the target has one: then each id keeps its own."""
        old, new = _hash(source), _hash(target)
        if new in self.rings:
            return self
        return replace(self, rings={new if at == old else at: r for at, r in self.rings.items()})

    def abandoned(self, records: Iterable[RecordName]) -> list[str]:
        """The rings whose record is not among `records`, oldest first."""
        live = set(map(_hash, records))
        return [record for record in self.rings if record not in live]

    def trim(self, records: Iterable[RecordName]) -> Self:
        """Keep the newest rings of records that are gone, so that the head cannot grow for ever."""
        return self.without(self.abandoned(records)[: -limits.MAX_RECORDS])

    def without(self, rings: Sequence[str]) -> Self:
        return replace(self, rings={at: r for at, r in self.rings.items() if at not in rings})

    def without_ring_of(self, name: RecordName) -> Self:
        return self.without([_hash(name)])

    def _check_room(self, name: RecordName, now: int) -> None:
        records = [each.record for each in self.aside(now)]
        for count, limit, whose in (
            (records.count(_hash(name)), limits.MAX_SET_ASIDE_PER_RECORD, "it"),
            (len(records), limits.MAX_SET_ASIDE, "the session"),
        ):
            if count >= limit:
                raise ApiError(
                    "too_many_records",
                    f"The {name} cannot be set aside: {whose} has {limit} such values, and each "
                    "may point at a live resource. The record is unchanged. Clean them up, and "
                    "remove them with `plugstate orphans forget`.",
                    limit=limit,
                )


def _hash(name: RecordName) -> str:
    return blake2b("\0".join(name).encode(), digest_size=6).hexdigest()
