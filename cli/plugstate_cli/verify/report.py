"""Running the checks in order, with a line for each, and cleaning up after them."""

import textwrap
import time
from collections import Counter
from collections.abc import Callable
from typing import Literal, NamedTuple

from plugstate import ApiError, PlugstateError
from plugstate_cli.output.phrases import count
from plugstate_cli.output.terminal import show, warn
from plugstate_cli.verify import access, races, records, scopes
from plugstate_cli.verify.failures import CheckFailed, LeftOut, unexpected
from plugstate_cli.verify.probe import Probe


class Check(NamedTuple):
    title: str
    run: Callable[[Probe], None]
    needs: "Check | None"
    """If that check did not pass, this one is skipped: its result would mean nothing."""


_SIGNED = Check("signed calls are accepted", access.signed_calls_are_accepted, None)
_TOKEN = Check("each procedure of a run answers", access.token_procedures_answer, _SIGNED)
_STREAM = Check(
    "the stream deletes a teardown's records", records.stream_deletes_torn_down_records, _TOKEN
)
CHECKS = [
    _SIGNED,
    Check("an unsigned runs.start is refused", access.unsigned_start_is_refused, _SIGNED),
    _TOKEN,
    Check("a junk or foreign token is refused", access.wrong_tokens_are_refused, _TOKEN),
    Check("a read-only run reads, and cannot write", access.read_only_run_only_reads, _TOKEN),
    Check("a value of 16 KB comes back equal", records.largest_value_comes_back, _TOKEN),
    Check("of two runs started at once, one wins", races.one_of_two_starts_wins, _TOKEN),
    Check(
        "racing writes and finish leave exactly the acknowledged ones",
        races.finish_keeps_exactly_the_acknowledged_writes,
        _TOKEN,
    ),
    Check("a write after the run finished is refused", records.late_write_is_refused, _TOKEN),
    _STREAM,
    Check("an orphan stays after teardown", records.orphan_outlives_teardown, _STREAM),
]
SCOPE_CHECKS = [
    Check("a session outside the scope is refused", scopes.outside_id_is_refused, _SIGNED),
    Check("IAM refuses other scopes and the plain URL", scopes.other_routes_are_refused, _SIGNED),
]

_Result = Literal["ok", "FAILED", "skipped", "left out"]


def verify_stack(probe: Probe) -> None:
    results: dict[Check, _Result] = {}
    try:
        for check in CHECKS + (SCOPE_CHECKS if probe.scope else []):
            can_run = check.needs is None or results[check.needs] == "ok"
            results[check] = _run(check, probe) if can_run else _report("skipped", check)
        _clean_up(probe)
    finally:
        _clean_up(probe)  # Again, in case a signal interrupted the checks or the first clean-up.
    totals = Counter(results.values())
    if totals["FAILED"]:
        raise PlugstateError(
            f"{count(totals['FAILED'], 'check')} failed. Fix the first failure, and run this "
            "again. No session was touched except for this command's own."
        )
    if totals["left out"]:
        show(f"{totals['ok']} checks passed, and {totals['left out']} was left out.")
    else:
        show(f"All {totals['ok']} checks passed.")


def _run(check: Check, probe: Probe) -> _Result:
    began = time.monotonic()
    failure = None
    try:
        check.run(probe)
    except LeftOut as reason:
        return _report("left out", check, detail=str(reason))
    except CheckFailed as error:
        failure = error
    except ApiError as error:
        failure = unexpected(error)
    took = f"{time.monotonic() - began:.1f} s"
    if failure:
        detail = f"{failure.what}\nLikely cause: {failure.likely_cause}"
        return _report("FAILED", check, took, detail)
    return _report("ok", check, took)


def _report(result: _Result, check: Check, took: str = "", detail: str = "") -> _Result:
    show(f"{result:8}{took:>6}  {check.title}")
    if detail:
        show(textwrap.indent(detail, " " * 16))
    return result


def _clean_up(probe: Probe) -> None:
    for session in sorted(probe.to_clean_up):
        try:
            probe.clean_up(session)
        except PlugstateError as error:
            warn(
                f'session "{session}" could not be torn down. It holds only test values and '
                f"stands for no resource, so it can stay. {error}"
            )
        probe.to_clean_up.remove(session)
