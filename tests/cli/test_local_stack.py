import re
import signal
import socket
import sqlite3
import subprocess
import threading

import boto3
import pytest
import requests

from plugstate import Client, IamClient
from plugstate_cli.local.host import WORKING_MOTO

pytestmark = pytest.mark.slow

both_kinds_of_dev = pytest.mark.parametrize("kind", ["", "--aws-port 0"], ids=["sqlite", "moto"])


def urls(dev):
    served = {}
    while "Dashboard" not in served:
        name, served[name] = dev.stdout.readline().split()
    return served


@both_kinds_of_dev
def test_verify_passes_against_dev(local, kind):
    with local.spawn(f"dev --port 0 {kind}") as dev:
        url = urls(dev)["API"]
        threading.Thread(target=dev.stderr.read, daemon=True).start()  # Or its log fills the pipe.
        local.run(f"verify --url {url}")


@both_kinds_of_dev
def test_an_acknowledged_write_survives_kill_9_and_so_does_its_runs_token(local, kind):
    with local.spawn(f"dev --port 0 {kind}") as dev:
        url = urls(dev)["API"]
        token = IamClient(url).runs.start("s").token
        Client(url, token=token, session_id="s").sessions.plug_state.set("db", "p", [2.0, "é"])
        dev.kill()

    with local.spawn(f"dev --port 0 {kind}") as dev:
        listing = Client(urls(dev)["API"], token=token, session_id="s").sessions.plug_state.list()

    assert [record.value for record in listing.records] == [[2.0, "é"]]


def test_only_aws_port_needs_moto_and_the_dashboard_takes_its_port(local):
    local.write("moto.py", "raise ImportError('broken')")
    local.env["PYTHONPATH"] = str(local.folder)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    refused = local.run("dev --port 0 --aws-port 0", status=1)
    with local.spawn(f"dev --port 0 --dashboard-port {port}") as dev:
        served = urls(dev)
        local.run("run --session beside")
        page = requests.get(f"http://127.0.0.1:{port}", timeout=60)

    assert f"Install '{WORKING_MOTO}'" in refused.err
    assert list(served) == ["API", "Dashboard"]
    assert "beside" in page.text


def test_dev_serves_the_api_moto_and_a_dashboard_and_other_commands_attach(local):
    with local.spawn("dev --port 0 --aws-port 0") as dev:
        served = urls(dev)
        dev.send_signal(signal.SIGTSTP)
        local.run("run --session attached")
        second = local.run("dev --port 0", status=1)
        dynamodb = boto3.client("dynamodb", "eu-west-3", endpoint_url=served["AWS"])
        table = dynamodb.scan(TableName="plugstate-local")
        page = requests.get(served["Dashboard"], timeout=60)
        rebound = requests.post(served["API"], headers={"Host": "other.example"}, timeout=60)
        dev.send_signal(signal.SIGINT)
        assert dev.wait(60) == 0
        assert "not suspended" in dev.stderr.read()

    assert all(re.fullmatch(r"http://127\.0\.0\.1:\d+", url) for url in served.values())
    assert {item["pk"]["S"] for item in table["Items"]} == {"attached"}
    assert "attached" in page.text
    assert served["API"] in second.err
    assert rebound.status_code == 403


def test_the_shells_aws_settings_are_ignored_and_reach_command_untouched(local):
    shell = {
        "AWS_PROFILE": "production",
        "AWS_DEFAULT_REGION": "eu-west-3",
        "AWS_USE_FIPS_ENDPOINT": "true",
        "HTTP_PROXY": "http://127.0.0.1:1",
    }

    out = local.run("run --session s -- env", **shell).out.splitlines()

    assert {f"{name}={value}" for name, value in shell.items()} <= set(out)


def test_the_data_folder_is_private_and_ignores_itself_in_git(local):
    subprocess.run(["git", "init", "-q"], cwd=local.folder, check=True)

    local.run("runs start --session s --data state")

    assert (local.folder / "state").stat().st_mode & 0o777 == 0o700
    assert b"state" not in subprocess.check_output(["git", "status", "-s"], cwd=local.folder)


def test_a_folder_with_other_files_is_not_taken_over(local):
    assert "holds other files" in local.run("sessions list --data plugs", status=1).err
    assert not (local.folder / "plugs/.gitignore").exists()


@pytest.mark.parametrize("problem", ["is in format 2", "not a database"])
def test_a_database_that_cannot_be_read_is_refused_and_left_alone(local, problem):
    path = local.folder / ".plugstate/state.sqlite3"
    path.parent.mkdir()
    if problem == "not a database":
        path.write_text("garbage" * 100)
    else:
        sqlite3.connect(path).execute("PRAGMA user_version = 2").connection.close()
    before = path.read_bytes()

    assert problem in local.run("run --session s", status=1).err
    assert path.read_bytes() == before
