"""What a session holds, by record."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self, TypeVar

from pydantic import JsonValue

from plugstate._contract.manifest import Manifest, ManifestRow, Marker, RecordName
from plugstate._contract.times import as_ms
from plugstate._contract.wire.state import Listing

_V = TypeVar("_V")


@dataclass(frozen=True)
class StoredState:
    """What `list` returned, with a manifest, so that the runner can tell what a write will do."""

    manifest: Manifest
    values: Mapping[RecordName, JsonValue] = field(repr=False)
    inputs: Mapping[RecordName, Mapping[str, str]] = field(repr=False)

    @classmethod
    def of(cls, listing: Listing) -> Self:
        values = {RecordName(r.id, r.plug): r.value for r in listing.displaced + listing.records}
        marks = {RecordName(each.id, each.plug): each.reason for each in listing.orphans}
        deleted = {RecordName(each.id, each.plug) for each in listing.maybe_deleted}
        manifest = Manifest(
            {name: ManifestRow("", marks.get(name), name in deleted) for name in values},
            interrupted={
                RecordName(c.id, c.plug): Marker(c.run_id, as_ms(c.started_at), c.count)
                for c in listing.interrupted
            },
        )
        return cls(manifest, values, {RecordName(r.id, r.plug): r.digests for r in listing.inputs})

    def has_trace_of(self, name: RecordName) -> bool:
        return name in self.values or name in self.manifest.interrupted

    def move(self, source: RecordName, target: RecordName) -> Self:
        def renamed(mapping: Mapping[RecordName, _V]) -> dict[RecordName, _V]:
            return {target if name == source else name: each for name, each in mapping.items()}

        manifest = self.manifest.move(source, target, digest="")
        return type(self)(manifest, renamed(self.values), renamed(self.inputs))
