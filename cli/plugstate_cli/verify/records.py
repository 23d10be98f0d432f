"""Checks of a record, from its `set` to its session's teardown."""

import time

from plugstate import JsonValue, Orphan
from plugstate._contract.limits import MAX_VALUE_BYTES
from plugstate._contract.values import encode_value
from plugstate_cli.verify.failures import NOT_THIS_RELEASE, CheckFailed, refused
from plugstate_cli.verify.probe import PLUG, Probe
from plugstate_cli.verify.races import UNCONDITIONAL_WRITES

# The stream takes about a second, and the schedule up to five minutes.
SWEEP_TIMEOUT_SECONDS = 20.0
_POLL_SECONDS = 0.25


def largest_value_comes_back(probe: Probe) -> None:
    # A gateway or a runtime is likeliest to change these. U+007F makes the reply travel as base64.
    value: dict[str, JsonValue] = {"integer": 2**53 + 1, "float": 2.0, "text": 'é😀\x7f"\\\n'}
    value["padding"] = "x" * (MAX_VALUE_BYTES - len(encode_value(value | {"padding": ""})))
    run = probe.start(probe.session)
    run.set("largest", value)
    run.finish()

    later = probe.start(probe.session)
    returned = later.values().get("largest")
    later.finish()
    if encode_value(returned) != encode_value(value):
        raise CheckFailed("The next run did not get the value that was stored.", NOT_THIS_RELEASE)


def late_write_is_refused(probe: Probe) -> None:
    run = probe.start(probe.session)
    run.finish()
    accepted = CheckFailed(
        "A run that was over could still write. It can bring a record back after teardown.",
        UNCONDITIONAL_WRITES,
    )
    with refused("run_finished", otherwise=accepted):
        run.set("late", 1)
    later = probe.start(probe.session)
    with refused("run_finished", otherwise=accepted):  # Now that the session has a run again.
        run.set("late", 1)
    later.finish()


def stream_deletes_torn_down_records(probe: Probe) -> None:
    # The schedule could sweep one teardown in time by chance, but not two in a row.
    for session in (probe.session, probe.other_session):
        run = probe.start(session)
        run.set("owned", 1)
        run.finish()
        _tear_down(probe, session, orphans=[])
        if probe.iam.sessions.get(session).records:
            raise CheckFailed("The session is torn down and still has records.", NOT_THIS_RELEASE)


def orphan_outlives_teardown(probe: Probe) -> None:
    run = probe.start(probe.session)
    run.set("owned", 1)
    run.set("orphan", "kept")
    run.finish()
    _tear_down(probe, probe.session, orphans=[Orphan(id="orphan", plug=PLUG, reason="removed")])

    later = probe.start(probe.session)
    values = later.values()
    later.finish()
    if values.get("orphan") != "kept":
        raise CheckFailed(
            "The teardown deleted an orphan's record, which is the only trace of its resource.",
            NOT_THIS_RELEASE,
        )


def _tear_down(probe: Probe, session: str, orphans: list[Orphan]) -> None:
    run = probe.start(session, "teardown")
    run.client.sessions.plug_state.report_orphans(orphans)
    run.finish()
    deadline = time.monotonic() + SWEEP_TIMEOUT_SECONDS
    while probe.iam.sessions.get(session).state != "torn_down":
        if time.monotonic() > deadline:
            raise CheckFailed(
                f"The records were still there {SWEEP_TIMEOUT_SECONDS:g} s after the teardown. "
                "The scheduled sweep should delete them within five minutes.",
                "the stream does not reach the function SweepStream, or that function fails. A new "
                "stack's stream can take some minutes to start, so try again first. Then look at "
                "`aws lambda list-event-source-mappings` and the log group /aws/lambda/STACK.",
            )
        time.sleep(_POLL_SECONDS)
