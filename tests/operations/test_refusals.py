"""A destructive command never guesses, and a refusal names its cause."""

import pytest

from plugstate._client.transport import Response


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("reap --yes --idle 1M", "1m for minutes. For months, write days: 30d."),
        ("reap --yes --idle 0s --label repo=", "shell variable"),
        ("reap --yes --idle 0s --only ''", "shell variable"),
        ("reap --yes --idle 0s --url ''", "shell variable"),
        ("reap --yes --idle 7d --idle=0s", "'--idle' is given twice"),
        ("reap --yes --only cache --only db", "'--only' is given twice"),
        ("reap --yes --idle 0s --file other.yml -fblaise.yml", "'--file' is given twice"),
        ("reap --yes --idle 0s --force --checkout", "not both"),
        ("teardown --session other --session s", "'--session' is given twice"),
        ("orphans forget s db --yes --plug acme/old --plug acme/db", "'--plug' is given twice"),
        ("restore s db --revision 1 --revision 2", "'--revision' is given twice"),
        ("import --from blaise.yml --from -", "'--from' is given twice"),
    ],
)
def test_an_argument_with_two_meanings_is_refused(cli, service, provider, line, advice):
    service.clock.advance(-86_400)
    cli("run --session s --label repo=")

    assert advice in cli(line, status=2).err
    assert (provider.live, service.view()["runCount"]) == ({"db-s"}, 1)


@pytest.mark.parametrize(
    "line",
    [
        "reap --yes --idle 30m --idle 30m --label a=1 --label b=2",
        "reap --yes --idle 0m",
        "teardown --session s --wait 1m --wait 10m",
        "sessions list --idle 6m --label repo=",
        "run --session other --session s",
    ],
)
def test_an_argument_that_is_clear_or_harmless_is_accepted(cli, line):
    assert "error" not in cli(line).err


def test_a_few_minutes_are_called_minutes_before_anything_is_torn_down(cli, service, monkeypatch):
    service.clock.advance(-86_400)
    cli("run --session s")
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda _: True)

    err = cli("reap --idle 6m", input="n\n", status=1).err

    assert "6m means 6 minutes. For months, write days: 180d." in err
    assert "Tear down 1 session idle for 6 minutes or more?" in err


@pytest.mark.parametrize("line", ["export", "check --all"])
def test_an_outage_is_not_called_damage(cli, service, no_pauses, line):
    service.seed(db=1)
    cli.transport = lambda url, *rest: (
        Response(503, b"") if url.endswith("plugState.list") else service.transport(url, *rest)
    )

    err = cli(line, status=1).err

    assert "answered 503" in err
    assert "unreadable" not in err
    assert "would fail" not in err
