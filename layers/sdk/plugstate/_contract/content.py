"""What a record holds, and when a write moves it to the history. Every store uses these rules."""

from collections.abc import Mapping
from typing import NamedTuple

from pydantic_core import to_json

from plugstate._contract.history import sets_aside
from plugstate._contract.wire.base import Why


class Content(NamedTuple):
    """Each field is JSON. The service encrypts and stores every field that is listed here."""

    value: bytes
    inputs: bytes | None = None

    def replaced(self, value: bytes, inputs: Mapping[str, str] | None) -> "Content":
        """A write that gives no inputs, as an older runner's does, keeps the stored ones."""
        if inputs is None:
            return self._replace(value=value)
        return self._replace(value=value, inputs=to_json(inputs) if inputs else None)

    def enters_history(self, new: "Content", why: Why) -> bool:
        """Whether this content goes to the history when `new` replaces it.

        An unchanged value does not, so that a resent write cannot push earlier values out. But
        under changed inputs, an equal value names another resource: the same id in another region.
        """
        return self != new if sets_aside(why) else self.value != new.value
