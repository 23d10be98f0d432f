"""Errors on their way between the runner and Node."""

from typing import Any

from plugstate.errors import RunFailed

Thrown = dict[str, Any]
"""An error as JSON. `typescript/src/bridge/errors.ts` has the fields."""


class JavaScriptError(Exception):
    """What Node threw. Its class has JavaScript's name, and a note holds JavaScript's stack."""

    ref: int | None = None
    """Set if this began as an exception of the runner's, which the hook did not catch."""


class NodeEnded(Exception):
    """The other side is gone, so no reply will come."""


def from_javascript(thrown: Thrown) -> JavaScriptError:
    place = f" ({thrown['place']})" if thrown.get("place") else ""
    kind = type(thrown["name"], (JavaScriptError,), {"__module__": "JavaScript"})
    error: JavaScriptError = kind(thrown["message"] + place)
    error.ref = thrown.get("ref")
    if thrown.get("frames"):
        error.add_note("\n".join(thrown["frames"]))
    if thrown.get("cause"):
        error.__cause__ = from_javascript(thrown["cause"])
    return error


def to_javascript(error: BaseException) -> Thrown:
    if not isinstance(error, Exception):
        return {"name": "Stopped", "message": "The run was stopped.", "ref": id(error)}
    entry = {"plug": error.plug, "id": error.id} if isinstance(error, RunFailed) else {}
    return {"name": type(error).__name__, "message": str(error), "ref": id(error), **entry}
