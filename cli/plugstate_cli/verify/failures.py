"""Why a check failed, and the likely cause."""

from collections.abc import Iterator
from contextlib import contextmanager

from plugstate import ApiError

NOT_THIS_RELEASE = (
    "the functions are not this release's, or a proxy in front of the API changes or caches its "
    "replies. Run `sam build` and `sam deploy` again, and try the stack's own Url."
)

_CAUSE_BY_CODE = {
    "forbidden": (
        "your credentials have expired, are another account's, or lack the stack's "
        "DispatcherPolicyArn or ViewerPolicyArn. At a scope's URL they need ScopedPolicyArn, and "
        "the scope's name in the tag plugstate-scope. Otherwise a route has the wrong authorizer: "
        "the IAM routes need AWS_IAM, and the token routes none."
    ),
    "unauthorized": (
        "the functions do not share one TOKEN_KEY_ARN, or a proxy drops the Authorization header."
    ),
    "invalid_request": (
        "the URL is not the stack's output Url, or the stack is older than this command and must "
        "be deployed first."
    ),
    "internal_error": (
        "a function's role lacks a permission. The log group /aws/lambda/STACK has the request, "
        "with the `aws_code` that AWS gave it."
    ),
    "unavailable": (
        "the URL cannot be reached, a function cannot start, or calls are throttled by "
        "ThrottleRate or by the account's Lambda concurrency. The log group "
        "/aws/vendedlogs/STACK/access shows which."
    ),
    "state_unreadable": (
        "the envelope key is disabled, or its policy does not let the functions' roles use it. "
        "Check the parameter EnvelopeKeyArn."
    ),
}


class CheckFailed(Exception):
    def __init__(self, what: str, likely_cause: str) -> None:
        super().__init__(what, likely_cause)
        self.what = what
        self.likely_cause = likely_cause


class LeftOut(Exception):
    """The check cannot be made on this stack. The message says why."""


def unexpected(error: ApiError) -> CheckFailed:
    """The failure of a check in which a call was refused that should have succeeded."""
    return CheckFailed(str(error), _CAUSE_BY_CODE.get(error.code, NOT_THIS_RELEASE))


@contextmanager
def refused(code: str, *, otherwise: CheckFailed) -> Iterator[None]:
    """The block's call must be refused with `code`."""
    try:
        yield
    except ApiError as error:
        if error.code != code:
            raise
    else:
        raise otherwise
