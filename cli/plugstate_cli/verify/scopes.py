"""Checks that a scope's URL, and the role that uses it, reach nothing outside the scope."""

import secrets
from collections.abc import Callable

from plugstate import ApiError, IamClient
from plugstate._client.transport import is_loopback
from plugstate.errors import NoAnswer
from plugstate_cli.verify.failures import NOT_THIS_RELEASE, CheckFailed, LeftOut, refused
from plugstate_cli.verify.probe import Probe

_TOO_WIDE = (
    "these credentials have more than the stack's ScopedPolicyArn, as an administrator's do. Run "
    "this with the team's own role. If that fails too, IAM does not keep scopes apart, and teams "
    "that must not see each other's sessions need a stack each."
)


def outside_id_is_refused(probe: Probe) -> None:
    accepted = CheckFailed("The scope's URL gave a token for another scope.", NOT_THIS_RELEASE)
    with refused("forbidden", otherwise=accepted):
        probe.iam.runs.start(f"{_unused_scope()}/session", read_only=True)


def other_routes_are_refused(probe: Probe) -> None:
    if is_loopback(probe.url):
        raise LeftOut("The local stack checks no signature, so it lets anyone use any scope.")
    scope = _unused_scope()
    for url in (f"{probe.stack_url}/scopes/{scope}", probe.stack_url):
        for procedure, call in _harmless_calls(IamClient(url), f"{scope}/session").items():
            if _passes_the_gateway(call):
                what = f"{url}/v1/{procedure} answered. These credentials reach other scopes."
                raise CheckFailed(what, _TOO_WIDE)


def _unused_scope() -> str:
    return f"plugstate-verify-{secrets.token_hex(6)}"


def _harmless_calls(iam: IamClient, session: str) -> dict[str, Callable[[], object]]:
    """One for each procedure of the scoped policy. None changes anything if it gets through."""
    return {
        "runs.start": lambda: iam.runs.start(session, read_only=True),
        "runs.cancel": lambda: iam.runs.cancel(session, "no-such-run"),
        "sessions.get": lambda: iam.sessions.get(session),
        "sessions.list": lambda: iam.sessions.list(limit=1),
    }


def _passes_the_gateway(call: Callable[[], object]) -> bool:
    try:
        call()
    except NoAnswer as error:
        if error.code != "forbidden":
            raise
        return False
    except ApiError:
        pass  # A function refused it, so API Gateway had let it through.
    return True
