"""A valid request for each procedure, without its `sessionId`. A new procedure needs a row."""

ORIGIN = {"commit": "0123456789" * 4, "file": "deploy/blaise.yml"}

_RECORD = {"id": "db", "plug": "acme/p"}

SAMPLES = {
    "keys.rewrap": {},
    "keys.status": {},
    "runs.cancel": {"runId": "job"},
    "runs.finish": {"outcome": "failed"},
    "runs.heartbeat": {},
    "runs.start": {"runId": "next", "supersede": True, "labels": {"a": "b"}, "origin": ORIGIN},
    "sessions.get": {},
    "sessions.list": {},
    "sessions.plugState.clear": _RECORD,
    "sessions.plugState.history": _RECORD,
    "sessions.plugState.list": {},
    "sessions.plugState.markCreating": _RECORD,
    "sessions.plugState.move": _RECORD | {"id": "new", "fromId": "db"},
    "sessions.plugState.reportOrphans": {"orphans": []},
    "sessions.plugState.resolveInterrupted": _RECORD,
    "sessions.plugState.set": _RECORD | {"value": 2},
}
