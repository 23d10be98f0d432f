"""Checks of who may call what."""

from collections.abc import Callable

from plugstate_cli.verify.failures import NOT_THIS_RELEASE, CheckFailed, refused
from plugstate_cli.verify.probe import PLUG, Probe


def signed_calls_are_accepted(probe: Probe) -> None:
    # A read goes first, so that a wrong URL or credential leaves nothing to clean up.
    probe.iam.sessions.list(limit=1)
    run = probe.start(probe.session)
    probe.iam.runs.cancel(probe.session, run.id)
    probe.iam.sessions.get(probe.session)


def token_procedures_answer(probe: Probe) -> None:
    """Each has a function and a role of its own, so only a call shows that it works."""
    run = probe.start(probe.session)
    state = run.client.sessions.plug_state
    run.client.runs.heartbeat()
    state.list()
    state.mark_creating("before", PLUG)
    state.set("before", PLUG, 1)
    state.set("before", PLUG, 2)
    state.history("before", PLUG)
    state.move("after", PLUG, from_id="before")
    state.resolve_interrupted("after", PLUG)
    state.report_orphans([])
    state.clear("after", PLUG)
    run.finish()


def unsigned_start_is_refused(probe: Probe) -> None:
    exposed = CheckFailed(
        "A call without a signature started a run. Anyone who has the URL can read every session.",
        "the route has lost its AWS_IAM authorizer, or a proxy signs calls for whoever makes them. "
        "Close the API until this passes.",
    )
    with refused("forbidden", otherwise=exposed):
        probe.start_unsigned(probe.other_session)


def wrong_tokens_are_refused(probe: Probe) -> None:
    own, foreign = probe.start(probe.session), probe.start(probe.other_session)
    claims, _, _ = own.token.rpartition(".")
    _, _, foreign_signature = foreign.token.rpartition(".")
    for name, token, code in [
        ("A junk token", "junk", "unauthorized"),
        ("A token with the wrong signature", f"{claims}.{foreign_signature}", "unauthorized"),
        ("Another session's token", foreign.token, "forbidden"),
    ]:
        state = probe.client(probe.session, token).sessions.plug_state
        with refused(code, otherwise=CheckFailed(f"{name} could read.", NOT_THIS_RELEASE)):
            state.list()
        with refused(code, otherwise=CheckFailed(f"{name} could write.", NOT_THIS_RELEASE)):
            state.set("intruder", PLUG, 1)
    own.finish()
    foreign.finish()


def read_only_run_only_reads(probe: Probe) -> None:
    active = probe.start(probe.session)
    active.set("read", 1)
    active.set("read", 2)
    reader = probe.start_read_only(probe.session)
    history = reader.client.sessions.plug_state.history("read", PLUG)
    if reader.values().get("read") != 2 or [each.value for each in history.versions] != [1]:
        raise CheckFailed("A read-only run did not see what was stored.", NOT_THIS_RELEASE)

    calls: dict[str, Callable[[], object]] = {
        "write": lambda: reader.set("read", 3),
        "renew a lease": reader.client.runs.heartbeat,
        "finish a run": reader.finish,
    }
    for action, call in calls.items():
        allowed = CheckFailed(f"A read-only token could {action}.", NOT_THIS_RELEASE)
        with refused("forbidden", otherwise=allowed):
            call()
    active.finish()  # This is refused if the read-only run has ended it.
