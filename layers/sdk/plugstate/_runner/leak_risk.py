"""Whether a record's value may point at a resource that its plug will not delete. No I/O.

That is so if the inputs have changed, since the plug then looks in the wrong place, and if a
teardown's plug did not get the whole value. The write that ends such a value sets it aside.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from plugstate._config.inputs import InputDigests
from plugstate._contract.wire.base import SetAsideWhy


class LeakRisk(NamedTuple):
    """Where a method takes `creates`, that says whether the write records a new resource."""

    current: InputDigests
    stored: Mapping[str, str]
    """The digests of the inputs that the resource was created under."""
    withheld: Sequence[str] = ()
    """In a teardown, the paths of the stored parts that the plug did not get."""
    is_taken_over: bool = False
    """The plug has read `changed_inputs` in a session run, so it handles the change itself."""
    is_past: bool = False
    """The value that the run began with has left the record."""

    @property
    def changed_inputs(self) -> frozenset[str]:
        return self.current.changed_since(self.stored)

    @property
    def why_set_aside(self) -> SetAsideWhy | None:
        if self.is_past:
            return None
        if self.changed_inputs and not self.is_taken_over:
            return "inputs_changed"
        return "dropped" if self.withheld else None

    def digests_to_store(self, *, creates: bool) -> Mapping[str, str] | None:
        """None if the record keeps those that it has."""
        return self.current.by_name if creates and self.current.by_name != self.stored else None

    def digests_to_save(self, *, creates: bool) -> Mapping[str, str]:
        """For a saved file: digests that still report the changed inputs after an import."""
        new = self.digests_to_store(creates=creates)
        if new and self.why_set_aside == "inputs_changed":
            return self.current.mixed_with(self.stored)
        return new or self.stored

    def after_write(self, digests: Mapping[str, str] | None, *, ends_value: bool) -> Self:
        stored = self.stored if digests is None else digests
        return self._replace(stored=stored, is_past=self.is_past or ends_value)
