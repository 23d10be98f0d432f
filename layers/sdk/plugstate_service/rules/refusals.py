"""The refusals that several procedures give."""

from plugstate.errors import ApiError


def unavailable(cause: str) -> ApiError:
    return ApiError(
        "unavailable",
        f"{cause}. No record was lost; a write may or may not have been stored. Try again.",
    )


def no_such_session(session_id: str) -> ApiError:
    return ApiError(
        "not_found",
        f'There is no session "{session_id}". Ids are compared exactly; '
        "`plugstate sessions list` shows them.",
    )
