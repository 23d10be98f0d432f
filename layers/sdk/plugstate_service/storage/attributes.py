"""What all items of table format 1 share. docs/architecture.md describes the format."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, get_args

from pydantic_core import to_json

from plugstate._contract.times import as_datetime
from plugstate.errors import ApiError
from plugstate_service.storage.table import Item

FORMAT = 1
_FORMAT_ATTRIBUTE = {"N": str(FORMAT)}


def item_key(session_id: str, sort_key: str) -> Item:
    return {"pk": {"S": session_id}, "sk": {"S": sort_key}}


def make_item(
    session_id: str, sort_key: str, attributes: Mapping[str, str | int | bytes | None]
) -> Item:
    given = {"format": FORMAT, **attributes}.items()
    return item_key(session_id, sort_key) | {
        name: attribute(value) for name, value in given if value is not None
    }


def attribute(value: str | int | bytes) -> dict[str, str | bytes]:
    if isinstance(value, int):
        return {"N": str(value)}
    return {"S" if isinstance(value, str) else "B": value}


def as_json(value: object) -> str:
    return to_json(value).decode()


def is_current(item: Item) -> bool:
    return item.get("format") == _FORMAT_ATTRIBUTE


def number(item: Item, name: str) -> int:
    return int(item[name]["N"]) if name in item else 0


def text(item: Item, name: str) -> Any:
    return item[name]["S"] if name in item else None


def number_or_zero(item: Item, name: str) -> int:
    """For reads across sessions, which one damaged item must not stop."""
    try:
        return number(item, name)
    except (LookupError, ValueError):
        return 0


def one_of(choices: object, value: Any) -> Any:
    """Return `value` if the `Literal` type `choices` allows it, or raise ValueError."""
    if value not in get_args(choices):
        raise ValueError("not one of the choices")
    return value


def valid_time(ms: Any) -> int:
    """Return `ms` if a reply could show it as a time, or raise ValueError."""
    try:
        as_datetime(int(ms))
    except (OverflowError, OSError):
        raise ValueError("not a time") from None
    return int(ms)


@contextmanager
def readable(item: Item, what: str) -> Iterator[None]:
    """Turn a failure to parse the item into `state_unreadable`."""
    if not is_current(item):
        raise _malformed(what)
    try:
        yield
    except (LookupError, TypeError, ValueError):
        raise _malformed(what) from None


def _malformed(what: str) -> ApiError:
    return ApiError(
        "state_unreadable",
        f"The session's {what} item is not in table format {FORMAT}: it was altered, or written by "
        "a later release. Nothing was changed. Deploy that release, or restore the item.",
        cause="altered",
    )
