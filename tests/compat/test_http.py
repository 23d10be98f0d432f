"""Every request that a release took is taken, and every reply is one that it can read."""

import json

import pytest

from plugstate.errors import STATUS_BY_CODE
from tests.proof.catalogue import every_error, good_request
from tools import openapi

BODY = ("content", "application/json", "schema")
UPPER_BOUNDS = ("maximum", "maxLength", "maxItems", "maxProperties")
LOWER_BOUNDS = ("minimum", "minLength", "minItems", "minProperties")


def dig(node, *keys):
    for key in keys:
        node = node[key]
    return node


def inlined(node, document):
    if isinstance(node, list):
        return [inlined(each, document) for each in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return inlined(dig(document, *node["$ref"].split("/")[1:]), document)
    return {key: inlined(each, document) for key, each in node.items()}


def misfits(sent, read, where):
    """How something of the schema `sent` can fail the schema `read`."""
    if "anyOf" in sent:
        for each in sent["anyOf"]:
            yield from misfits(each, read, where)
        return
    if "anyOf" in read:
        yield from min((list(misfits(sent, each, where)) for each in read["anyOf"]), key=len)
        return
    differing = [key for key in ("type", "format") if key in read and sent.get(key) != read[key]]
    differing += [key for key in UPPER_BOUNDS if key in read and sent.get(key, 1e99) > read[key]]
    differing += [key for key in LOWER_BOUNDS if key in read and sent.get(key, -1e99) < read[key]]
    if "enum" in read and not set(sent.get("enum", ["anything"])) <= set(read["enum"]):
        differing.append("enum")
    if not set(read.get("required", [])) <= set(sent.get("required", [])):
        differing.append("required")
    yield from (f"{where}: {key}" for key in differing)
    for name, field in sent.get("properties", {}).items():
        if name in read.get("properties", {}):
            yield from misfits(field, read["properties"][name], f"{where}.{name}")
        elif read.get("additionalProperties") is False:
            yield f"{where}.{name}: unknown"
    for key in ("items", "additionalProperties"):
        if isinstance(sent.get(key), dict) and isinstance(read.get(key), dict):
            yield from misfits(sent[key], read[key], f"{where}[]")


@pytest.fixture(scope="module")
def operations(release):
    """(procedure, as released, as it is today)"""
    before, now = (inlined(each["paths"], each) for each in (release.openapi, openapi.document()))
    return [(path.removeprefix("/v1/"), before[path]["post"], now[path]["post"]) for path in before]


def test_every_route_keeps_its_name_and_its_authorizer(operations):
    for _, before, now in operations:
        assert (now["operationId"], now["security"]) == (before["operationId"], before["security"])


def test_every_request_of_the_release_is_still_valid(operations):
    for name, before, now in operations:
        sent, read = (dig(each, "requestBody", *BODY) for each in (before, now))
        assert list(misfits(sent, read, name)) == []


def test_no_reply_loses_a_field_or_adds_to_a_closed_set(operations):
    for name, before, now in operations:
        sent, read = (dig(each, "responses", "200", *BODY) for each in (now, before))
        assert list(misfits(sent, read, name)) == []


def test_a_generated_client_finds_every_schema_by_its_name(release):
    before, now = (each["components"] for each in (release.openapi, openapi.document()))
    for kind in before:
        assert before[kind].keys() <= now[kind].keys()


def test_the_releases_models_read_every_procedures_reply(release, operations, service):
    service.seed(a="v", b="v")
    run = service.start()
    run.state("markCreating", id="never", plug="acme/p").ok()
    run.set("b", "v", "acme/another").ok()
    run.report(("b", "acme/p", "replaced")).ok()
    for name, before, _ in operations:
        body, token = good_request(name, service.start(supersede=True), "v")
        answer = service.post(name, body, token)
        assert answer.status == 200, answer.body
        release.parse(dig(before, "responses", "200", *BODY, "title"), answer.body)


def test_every_error_keeps_its_status_and_its_fields(release, service):
    schemas = release.openapi["components"]["schemas"]
    released = schemas.get("ErrorFields", schemas["Error"])["properties"]["code"]["enum"]
    fields = {
        "run_active": {"runId", "expiresAt"},
        "run_finished": {"runId"},
        "stale_revision": {"revision"},
        "state_unreadable": {"cause", "id", "plug"},
        "too_many_records": {"limit"},
        "value_too_large": {"size", "limit"},
    }
    assert set(released) <= STATUS_BY_CODE.keys()
    for _, answer in every_error(service, "v"):
        code = answer.error["code"]
        if code in released:
            responses = release.openapi["components"]["responses"]
            assert f"`{code}`" in json.dumps(responses[f"Error{answer.status}"])
            assert answer.error.keys() >= {"message", *fields.get(code, ())}
