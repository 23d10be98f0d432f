"""One runner per run: the checks that every store makes at a heartbeat and a finish."""

from plugstate._contract.wire.base import Kind
from plugstate.errors import ApiError


def check_runner(run_id: str, claimed_by: str | None, runner_id: str | None) -> None:
    if runner_id and claimed_by and runner_id != claimed_by:
        raise ApiError(
            "run_claimed",
            f'Another runner has claimed run "{run_id}": its job was probably delivered twice. '
            "Nothing was changed. Leave the run to that runner.",
        )


def check_kind(actual: Kind, expected: Kind | None) -> None:
    if expected not in (None, actual):
        raise ApiError(
            "invalid_request",
            f"The token is of a {actual} run, and this command carries out a {expected} run. "
            "Nothing was changed. Use the command of that kind of run.",
            kind=actual,
        )
