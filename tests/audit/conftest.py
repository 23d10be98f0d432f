"""`plugstate audit` in this process, over the real handlers, with a provider that is a set."""

import json
import sys
from types import ModuleType, SimpleNamespace

import pytest
from click.testing import CliRunner

from plugstate._api import open_setup
from plugstate_cli.commands.group import plugstate
from plugstate_cli.target import Target
from tests.support.service import URL

PLUG = "acme/db"
SOURCE = """
from typing import Any
import provider
from plugstate import Plug

plug = Plug("acme/db", inputs=dict[str, str], persisted=Any)

@plug.on_list
def existing(inputs):
    return provider.list()
"""


class Stage:
    """A stack, a provider and a blaise.yml, with ways to act at chosen moments of an audit."""

    def __init__(self, folder, service):
        self.folder, self.service = folder, service
        self.live = set()
        self.before_list, self.after_list = {}, {}
        """By the list's number from 1, what happens then."""
        self.after_waiting = {}
        """By seconds, what happens once the audit has waited that long."""
        self.lists, self.waited, self.requests = 0, 0.0, []
        self.is_local = True
        self.transport = service.transport
        (folder / "db.py").write_text(SOURCE)
        self.set_up(db="db")
        with open_setup(folder / "blaise.yml", embedded=True) as [entry]:
            self.digests = dict(entry.digests.by_name)

    def set_up(self, **files):
        """An entry at each id, which uses the file of that name."""
        setup = [
            {"id": id, "use": f"./{name}.py", "with": {"region": "east"}}
            for id, name in files.items()
        ]
        (self.folder / "blaise.yml").write_text(json.dumps({"version": 1, "setup": setup}))

    def store(self, run, value, id="db", plug=PLUG, **fields):
        run.set(id, value, plug, **{"inputs": self.digests} | fields).ok()

    def seed(self, session, value, **where):
        run = self.service.start(session)
        self.store(run, value, **where)
        run.finish().ok()

    def create(self, session, name):
        """A session whose run has made and recorded a resource."""
        self.live.add(name)
        self.seed(session, {"name": name})

    def tear_down(self, session, name):
        self.live.remove(name)
        self.service.tear_down(session)

    def audit(self, *words, status):
        done = CliRunner().invoke(plugstate, ["audit", *words], env={"PLUGSTATE_URL": URL})
        if not isinstance(done.exception, SystemExit | None):
            raise done.exception
        assert done.exit_code == status, done.output
        return SimpleNamespace(out=done.stdout, err=done.stderr)

    def findings(self, *words, status):
        """Each as (state, its resource or session). `said` is then the standard error."""
        done = self.audit("--json", *words, status=status)
        self.said = done.err
        lines = map(json.loads, done.out.splitlines())
        return [(line["state"], line.get("resource") or line["sessionId"]) for line in lines]

    def list(self):
        self.lists += 1
        self.before_list.pop(self.lists, lambda: None)()
        listed = list(self.live)
        self.after_list.pop(self.lists, lambda: None)()
        return listed

    def sleep(self, seconds):
        self.waited += seconds
        for due in [each for each in self.after_waiting if each <= self.waited]:
            self.after_waiting.pop(due)()

    def target(self, url):
        def post(url, headers, body):
            self.requests.append(url.rpartition("/")[2])
            return self.transport(url, headers, body)

        target = Target(url, post, ["--url", url])
        target.is_local = self.is_local
        return target


@pytest.fixture
def store():
    return "sqlite"


@pytest.fixture
def stage(tmp_path, service, monkeypatch):
    provider = ModuleType("provider")
    monkeypatch.setitem(sys.modules, "provider", provider)
    stage = Stage(tmp_path, service)
    provider.list = stage.list
    clock = SimpleNamespace(monotonic=lambda: stage.waited, sleep=stage.sleep)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("plugstate_cli.audit.gathering.time", clock)
    monkeypatch.setattr("plugstate_cli.target.remote_target", stage.target)
    monkeypatch.setattr("plugstate_cli.startup.load_libraries", lambda *modules: None)
    return stage
