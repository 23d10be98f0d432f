"""What several of the service's tests send, and look at."""

ORIGIN = {"commit": "0123456789" * 4, "file": "deploy/blaise.yml"}


def history(run, id, plug="acme/p"):
    return run.state("history", id=id, plug=plug)


def versions(run, id, plug="acme/p"):
    """(value, why), newest first."""
    reply = history(run, id, plug).ok()
    assert reply["unreadable"] == 0
    return [(each["value"], each["why"]) for each in reply["versions"]]


def ciphertexts(service):
    """The kind of each item in the table that holds one."""
    items = [item for item in service.table.scan() if "sealed" in item]
    return sorted(item["sk"]["S"].partition("#")[0] for item in items)


def summary(service, session="s"):
    [found] = [each for each in service.iam.sessions.list().sessions if each.session_id == session]
    return found
