"""Reading what `import` is given. No error quotes it, since it holds values."""

import json
from functools import partial
from typing import BinaryIO

from pydantic import JsonValue, ValidationError
from pydantic_core import from_json

from plugstate._contract.limits import MAX_BODY_BYTES
from plugstate._contract.manifest import RecordName
from plugstate._contract.values import encode_value
from plugstate._contract.wire.exported import ExportedRecord
from plugstate.errors import ApiError, PlugstateError
from plugstate_cli.operations.naming import name_of

Lines = dict[RecordName, ExportedRecord]
"""One session's lines, in the order of the file."""


def parse_value(text: str) -> JsonValue:
    try:
        value: JsonValue = from_json(text.encode(errors="surrogateescape"), allow_inf_nan=False)
    except ValueError as error:
        raise PlugstateError(
            f"--value is not JSON: {error}. Nothing was changed. A string needs double quotes: "
            """--value '"br_1"'."""
        ) from None
    encode_value(value)
    return value


def read_lines(file: BinaryIO) -> dict[str, Lines]:
    """The lines by session. All are checked before any is stored."""
    sessions: dict[str, Lines] = {}
    for number, raw in enumerate(iter(partial(file.readline, MAX_BODY_BYTES + 1), b""), 1):
        try:
            if line := _parse_line(raw):
                earlier = sessions.setdefault(line.session_id, {}).setdefault(name_of(line), line)
                if not are_equal(earlier.value, line.value):
                    raise ValueError(f"gives the {name_of(line)} a second, different value")
        except ValueError as problem:
            raise PlugstateError(
                f"Line {number} {problem}. Nothing was imported. Fix or remove that line, and "
                "import again."
            ) from None
    return sessions


def are_equal(one: object, other: object) -> bool:
    """Compares them as JSON, where `1` is not `true`."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def _parse_line(raw: bytes) -> ExportedRecord | None:
    if len(raw) > MAX_BODY_BYTES:
        raise ValueError(f"is longer than {MAX_BODY_BYTES:,} bytes, which no record needs")
    try:
        text = raw.decode("utf-8-sig").strip()
        if not text:
            return None
        line = ExportedRecord.model_validate_json(text, strict=True)
        encode_value(line.value)
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8, as the whole file must be") from None
    except ValidationError as error:
        raise ValueError(_describe(error)) from None
    except ApiError as error:
        raise ValueError(f"cannot be stored. {error.message.partition('. ')[0]}") from None
    return line


def _describe(error: ValidationError) -> str:
    first = error.errors()[0]
    if first["loc"]:
        return f"is not a record ({first['loc'][0]}: {first['msg']})"
    cause = first["msg"].replace("line 1 ", "")
    return f"is not one whole JSON object, as each line must be ({cause})"
