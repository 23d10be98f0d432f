"""Two runs must agree on whether an input changed."""

import dataclasses
import json
import os
import uuid
from datetime import date
from typing import Any

import pytest
from pydantic import BaseModel, ConfigDict, Field, RootModel, SecretStr, create_model

from plugstate import Plug
from plugstate._plugs.schema import SECRET


def model(**fields):
    return create_model("Model", **fields)


def comparable(declared, given):
    schema = Plug("acme/p", inputs=declared)._inputs
    named = schema.comparable(schema.parse_inputs(given))
    digested = {name: value for name, value in named.items() if value is not SECRET}
    return json.loads(json.dumps(digested, allow_nan=False))


def test_each_input_goes_by_the_name_that_is_typed_and_defaults_count():
    inputs = model(db_name=(str, Field(alias="dbName")), region=(str, "east"), day=date)

    assert comparable(inputs, {"dbName": "a", "day": "2026-01-31"}) == {
        "dbName": "a",
        "region": "east",
        "day": "2026-01-31",
    }


def test_what_differs_between_processes_is_spelled_alike():
    inputs = model(tags=list[set[str]], client=Any, ratio=float, key=bytes)
    given = {"tags": [list("hgfedcba")], "client": object(), "ratio": "inf", "key": b"\xff"}

    assert comparable(inputs, given) == {
        "tags": [list("abcdefgh")],
        "client": "object",
        "ratio": "inf",
        "key": "ff",
    }


def test_a_secret_is_left_out_at_any_depth():
    login = model(user=str, password=(SecretStr | None, None))
    inputs = model(token=SecretStr, logins=list[login], keys=dict[str, list[SecretStr]])
    given = {"token": "t", "logins": [{"user": "u", "password": "p"}], "keys": {"a": ["k"]}}

    assert comparable(inputs, given) == {"logins": [{"user": "u"}], "keys": {"a": []}}


@dataclasses.dataclass
class Named:
    suffix: uuid.UUID = dataclasses.field(default_factory=uuid.uuid4)


def test_a_default_that_is_made_up_on_each_run_is_no_input():
    inputs = model(suffix=(uuid.UUID, Field(default_factory=uuid.uuid4)))

    assert comparable(inputs, {}) == comparable(Named, {}) == {}
    assert comparable(inputs, {"suffix": uuid.UUID(int=0)}) == {"suffix": str(uuid.UUID(int=0))}


def test_a_default_that_is_read_from_the_environment_is_an_input(monkeypatch):
    inputs = model(region=(str, Field(default_factory=lambda: os.environ["ACME_REGION"])))
    assert comparable(model(db=inputs), {"db": {"region": "west"}}) == {"db": {"region": "west"}}

    monkeypatch.setenv("ACME_REGION", "east")
    assert comparable(inputs, {}) == {"region": "east"}


def test_a_default_that_an_upgrade_adds_does_not_change_the_input_around_it():
    before, after = model(size=int), model(size=int, tier=(str, "basic"))
    given = {"db": {"size": 1}}

    assert comparable(model(db=before), given) == comparable(model(db=after), given)


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")


@pytest.mark.parametrize(
    ("declared", "given", "expected"),
    [
        (list[int], [2, 1], {"with": [2, 1]}),
        (RootModel[str], "a", {"with": "a"}),
        (dict[str, int], {"b": 1, "a": 2}, {"a": 2, "b": 1}),
        (Open, {"a": 1}, {"a": 1}),
        (SecretStr, "s", {}),
    ],
)
def test_inputs_without_fields_have_names_too(declared, given, expected):
    assert comparable(declared, given) == expected
