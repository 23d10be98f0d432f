"""A page's cursor: the key of the last item read, opaque to clients."""

from base64 import b64decode, urlsafe_b64encode
from contextlib import suppress

from pydantic_core import from_json, to_json

from plugstate._contract.limits import MAX_ID_BYTES
from plugstate._contract.names import check_name
from plugstate.errors import invalid_request
from plugstate_service.storage.attributes import item_key
from plugstate_service.storage.table import Item

_MAX_SORT_KEY_BYTES = 1024


def cursor_after(item: Item, *notes: str) -> str:
    """`read_cursor` gives `notes` back when the next page is read."""
    return urlsafe_b64encode(to_json((item["pk"]["S"], item["sk"]["S"], *notes))).decode()


def read_cursor(cursor: str, prefix: str = "") -> tuple[Item, list[str]]:
    """A cursor is refused unless the session that it names begins with `prefix`."""
    with suppress(ValueError, TypeError):
        pk, sk, *notes = from_json(b64decode(cursor, altchars=b"-_", validate=True))
        key = item_key(check_name(pk, MAX_ID_BYTES), check_name(sk, _MAX_SORT_KEY_BYTES))
        if pk.startswith(prefix):
            return key, [check_name(note, MAX_ID_BYTES) for note in notes]
    raise invalid_request("cursor: not one that this procedure returned")
