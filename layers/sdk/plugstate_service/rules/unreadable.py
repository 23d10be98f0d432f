"""The ways in which state cannot be read, each with what the operator should do."""

from plugstate._contract.manifest import RecordName
from plugstate.errors import ApiError

_REMEDY = (
    "Nothing was changed. Restore it from a backup, or clean up what it pointed at and clear it "
    "with `plugstate orphans forget`."
)


def key_access(key: RecordName | None, kms_key: str, code: str) -> ApiError:
    subject = f"The {key}" if key else "The session's state"
    return _error(
        key,
        "key_access",
        f"{subject} cannot be read or written: KMS answered {code} for key {kms_key}. Nothing was "
        "changed. Fix the key or its permissions, and clear nothing.",
    )


def altered(key: RecordName | None) -> ApiError:
    subject = f"The {key}" if key else "An item among the session's records"
    return _error(
        key,
        "altered",
        f"{subject} is not what plugstate stored: it was altered, rolled back or put back. "
        + _REMEDY,
    )


def altered_data_key(key: RecordName | None) -> ApiError:
    subject = f"The {key}" if key else "The session's state"
    return _error(
        key, "altered", f"{subject} cannot be read: the session's data key was altered. {_REMEDY}"
    )


def altered_history(key: RecordName) -> ApiError:
    return _error(
        key,
        "altered",
        f"The history of {key} is not what plugstate stored: it was altered or deleted. The record "
        "itself is not affected. Restore the history from a backup if you need it.",
    )


def missing(key: RecordName) -> ApiError:
    return _error(key, "missing", f"The {key} was deleted from the table directly. {_REMEDY}")


def _error(key: RecordName | None, cause: str, message: str) -> ApiError:
    return ApiError("state_unreadable", message, cause=cause, **(key._asdict() if key else {}))
