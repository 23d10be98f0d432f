"""Storing by hand a value whose resource a teardown has deleted."""

import json
import re

import pytest

from tests.support.plugs import stored

WARNING = "may be deleted already"
BY_VALUE = """import s db --plug acme/db --value '{"name": "db-s"}'"""


def newest_revision(cli):
    return json.loads(cli("history s db --json").out)["versions"][0]["revision"]


@pytest.mark.parametrize("teardown", ["teardown --session s", "teardown --session s --only db"])
@pytest.mark.parametrize("source", ["export", "saved file", "--value"])
def test_an_import_after_a_teardown_warns_and_so_does_the_next_run(cli, service, source, teardown):
    cli("run --session s")
    line = json.loads(cli("export").out)
    if source == "saved file":
        line |= {"exported": False, "runId": service.view()["runs"][0]["runId"]}
    service.clock.advance(1)
    cli(teardown)

    done = cli(BY_VALUE if source == "--value" else "import --from -", input=json.dumps(line))

    assert WARNING in done.err
    assert WARNING in cli("run --session s").err
    assert "may be deleted" in cli("sessions show s").out
    assert re.search(r"\ns .* 1 \(1 may be deleted\)", cli("sessions list").out)


def test_an_import_warns_after_the_torn_down_session_was_used_again(cli, service):
    cli("run --session s")
    cli("teardown --session s")
    service.seed()

    assert WARNING in cli(BY_VALUE).err
    assert WARNING in cli("run --session s").err


def test_a_restore_after_a_teardown_warns_and_so_does_the_next_run(cli):
    cli("run --session s")
    cli("teardown --session s --only db")

    assert WARNING in cli(f"restore s db --revision {newest_revision(cli)}").err
    assert WARNING in cli("run --session s").err


def test_no_run_is_warned_about_a_value_that_no_teardown_has_seen(cli, service):
    assert WARNING not in cli(BY_VALUE).err
    cli("orphans forget s db --yes")
    cli(BY_VALUE.replace("db-s", "newer"))
    service.seed(plug="acme/db", db={"name": "newest"})
    cli(f"restore s db --revision {newest_revision(cli)}")

    assert WARNING not in cli("run --session s").err


def test_a_restore_sets_aside_the_value_that_it_replaces(cli, service):
    for value in ("old", "live"):
        service.seed(plug="acme/db", db=value)

    done = cli(f"restore s db --revision {newest_revision(cli)}")

    assert stored(service) == {("db", "acme/db"): "old"}
    assert len(service.view()["setAside"]) == 1
    assert cli(re.search(r"plugstate (orphans show .*)", done.err)[1]).out == '"live"\n'


@pytest.mark.parametrize("way", ["--value", "export", "restore"])
def test_undoing_a_forget_does_not_tell_later_runs_to_tear_the_resource_down(cli, service, way):
    cli("run --session s")
    exported = cli("export").out
    service.clock.advance(1)
    cli("orphans forget s db --yes")
    restore = f"restore s db --revision {newest_revision(cli)}"

    cli({"--value": BY_VALUE, "export": "import --from -", "restore": restore}[way], input=exported)

    assert WARNING not in cli("run --session s").err


def test_an_import_warns_of_a_value_that_was_torn_down_under_its_later_id(cli):
    cli("run --session s")
    cli.set_up(box="db", more="moved_from: db")
    cli("teardown --session s --only box")

    assert WARNING in cli(BY_VALUE).err
    assert WARNING in cli("run --session s").err
