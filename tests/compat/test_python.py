"""What a release exported, and each of its commands, can still be called as it could."""

import json

import pytest

from tests.compat.release import run_script


@pytest.fixture(scope="module")
def now():
    return json.loads(run_script("surface.py"))


@pytest.fixture(scope="module")
def surfaces(release, now):
    before = json.loads(run_script("surface.py", **release.env))
    assert before["from"].startswith(str(release.folder))
    assert before["from"] != now["from"]
    return before, now


def breaks(before, now):
    if now is None:
        yield "it is gone"
        return
    if now["positional"][: len(before["positional"])] != before["positional"]:
        yield f"its positional arguments were {before['positional']}"
    yield from (f"it refuses {each}" for each in before["accepts"] if each not in now["accepts"])
    yield from (f"it needs {each}" for each in now["requires"] if each not in before["requires"])
    for name, default in before["defaults"].items():
        if default and now["defaults"].get(name) != default:
            yield f"the default of {name} was {default}"


def test_every_export_is_still_there(surfaces):
    before, now = surfaces
    assert set(before["exports"]) <= set(now["exports"])


def test_every_function_and_command_takes_what_it_took(surfaces):
    before, now = (each["calls"] for each in surfaces)
    assert {"Client.sessions.plug_state.set", "plugstate orphans forget"} <= before.keys()
    assert [(name, why) for name in before for why in breaks(before[name], now.get(name))] == []


def test_a_program_written_against_the_release_works(release, released, url, service):
    program = f"program_{release.version.replace('.', '_')}.py"
    run_script(program, url, **release.env if released else {})
    assert service.view("pr-1")["runCount"] == 2
