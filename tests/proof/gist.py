"""The service's replies, in the model's terms."""

from datetime import datetime


def gist(procedure, reply):
    return _GISTS.get(procedure.rpartition(".")[2], dict)(reply)


def milliseconds(timestamp):
    return round(datetime.fromisoformat(timestamp).timestamp() * 1000)


def _lease(reply):
    expires = milliseconds(reply["expiresAt"])
    return {"runId": reply["runId"], "kind": reply["kind"], "expiresAt": expires}


def _listing(reply):
    return _records(reply) | {
        "displaced": _by_key(reply, "displaced", "value"),
        "inputs": _by_key(reply, "inputs", "digests"),
        "maybeDeleted": set(_by_key(reply, "maybeDeleted", "id")),
        "revision": reply["revision"],
        "creating": set(_by_key(reply, "creating", "id")),
        "activeRun": (reply.get("activeRun") or {}).get("runId"),
    }


def _view(reply):
    return _records(reply) | {
        "state": reply["state"],
        "activeRun": (reply["activeRun"] or {}).get("runId"),
        "cleared": set(_by_key(reply, "cleared", "id")),
        "labels": reply["labels"],
        "lastRunAt": milliseconds(reply["lastRunAt"]),
        "origin": reply["origin"],
        "failures": {
            run["runId"]: run["failure"]["stage"] for run in reply["runs"] if run["failure"]
        },
        "setAside": {
            each["revision"]: ((each["id"], each["plug"]), each["why"])
            for each in reply["setAside"]
        },
    }


def _history(reply):
    versions = [
        (each["revision"], each["why"], each["value"], each.get("inputs"))
        for each in reply["versions"]
    ]
    return {"versions": versions, "unreadable": reply["unreadable"]}


def _records(reply):
    runs, counts = _by_key(reply, "interrupted", "runId"), _by_key(reply, "interrupted", "count")
    return {
        "records": _by_key(reply, "records", "value"),
        "orphans": _by_key(reply, "orphans", "reason"),
        "interrupted": {key: (runs[key], counts[key]) for key in runs},
    }


def _by_key(reply, name, field):
    listed = reply.get(name, [])
    found = {(each["id"], each["plug"]): each.get(field) for each in listed}
    assert len(found) == len(listed), f"{name} holds a record twice"
    return found


_GISTS = {
    "start": _lease,
    "heartbeat": _lease,
    "list": _listing,
    "get": _view,
    "history": _history,
    "rewrap": lambda _: {},
}
