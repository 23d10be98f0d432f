"""What an operator can see of a session, and the real commands that they run."""

import json
from dataclasses import dataclass, field

from click.testing import CliRunner

from plugstate import PlugstateError
from plugstate._contract.wire.sessions import SessionView
from plugstate_cli.commands.group import plugstate
from tests.resources import link
from tests.resources.ledger import BY_HAND, names_in
from tests.resources.plugs import DELETE_BY_INPUTS, ONE_RESOURCE
from tests.resources.run import SLOW_AGENT_SECONDS, Mishap, Run

NEIGHBOUR = "neighbour"
"""A session that never changes, and has a resource of each plug in every region."""
LABELS = {"lives": "yes"}
"""Of the session that the steps happen to."""


@dataclass
class Holdings:
    view: SessionView
    records: dict = field(default_factory=dict)
    """Values by (id, plug), orphans too."""
    set_aside: dict = field(default_factory=dict)
    """Values by revision."""
    saved: dict = field(default_factory=dict)
    """Lines by path."""

    def recorded(self, plug=None):
        return names_in([value for key, value in self.records.items() if plug in (None, key[1])])

    def way_of(self, name):
        orphans = {(each.id, each.plug) for each in self.view.orphans}
        ways = {
            "record": [value for key, value in self.records.items() if key not in orphans],
            "orphan": [self.records[key] for key in orphans],
            **{
                f"set aside: {why}": [
                    self.set_aside[each.revision] for each in self.view.set_aside if each.why == why
                ]
                for why in ("dropped", "inputs_changed")
            },
            "saved file": [line["value"] for line in self.saved.values()],
        }
        return next((way for way, values in ways.items() if name in names_in(values)), None)


def look(service, session, saved_files):
    """Through the API alone: what it does not show is not accounted for."""
    state = service.start(session, readOnly=True).client().sessions.plug_state
    holdings, listing = Holdings(service.iam.sessions.get(session)), state.list()
    holdings.records = {(r.id, r.plug): r.value for r in listing.records + listing.displaced}
    for name in {(each.id, each.plug) for each in holdings.view.set_aside}:
        holdings.set_aside |= {at.revision: at.value for at in state.history(*name).versions}
    holdings.saved = {path: json.loads(path.read_text()) for path in saved_files}
    return holdings


class Operator:
    """Each action says whether there was anything to do."""

    def __init__(self, world):
        self._world = world
        self._teardown = None
        """Stands for the run that `reap` is carrying out."""

    def post(self, url, headers, body):
        if NEIGHBOUR.encode() not in body:  # At a URL, two sessions are read at once.
            self._world.turns.before_audits_call()
        return self._world.service.transport(url, headers, body)

    def provider(self, call, *arguments):
        world = self._world
        if call != "list":
            return self._teardown.provider(call, *arguments)
        world.turns.before_audits_call()
        neighbours = [f"{NEIGHBOUR}-{arguments[0]}"] * world.has_neighbour
        return {"result": world.ledger.list(*arguments) + neighbours}

    def invoke(self, *arguments, input=None):
        url, provider = self._world.addresses
        env = {"PLUGSTATE_URL": url, link.VARIABLE: provider}
        done = CliRunner().invoke(plugstate, arguments, input=input, env=env)
        if not isinstance(done.exception, PlugstateError | SystemExit | None):
            raise done.exception
        return done

    def import_saved_file(self):
        """Not always in time: other runs may have taken place since it was saved."""
        world = self._world
        if not world.holdings.saved:
            return False
        # File names are random, and must not decide what a seed does.
        saved = sorted(world.holdings.saved.items(), key=lambda pair: str(pair[1] | {"runId": 0}))
        path, line = world.random.choice(saved)
        held = world.holdings.records.get((line["id"], line["plug"]))
        if held is not None and names_in(held) < names_in(line["value"]):
            # As the refusal of an import advises, for a newer value.
            self._command("orphans", "forget", *self._name(line["id"], line["plug"]), "--yes")
            world.reached["import in place of a record"] += 1
        if self._brings_back(line["value"], "import", "--from", str(path)):
            path.unlink()
        return True

    def restore(self):
        world, view = self._world, self._world.holdings.view
        if not view.set_aside:
            return False
        aside = world.random.choice(view.set_aside)
        value = world.holdings.set_aside[aside.revision]
        revision = f"--revision={aside.revision}"
        assert self._brings_back(value, "restore", *self._name(aside.id, aside.plug), revision)
        return True

    def delete_by_hand(self):
        world = self._world
        recorded = [each for each in world.ledger.live() if each.name in world.holdings.recorded()]
        if recorded:
            world.random.choice(recorded).deleted_by = BY_HAND
        return bool(recorded)

    def forget_deleted(self):
        """As an audit advises for a record that is missing."""
        world = self._world
        for name, value in world.holdings.records.items():
            held = [world.ledger.resources[each] for each in names_in(value)]
            if held and all(each.deleted_by for each in held):
                assert self._command("orphans", "forget", *self._name(*name), "--yes")[0]
                return True
        return False

    def import_by_hand(self, styles=ONE_RESOURCE):
        """A leak goes back to its entry, in a record without digests. Gives that entry."""
        world, holdings = self._world, self._world.holdings
        for line in world.project.lines:
            leaked = [
                each
                for each in world.ledger.live()
                if each.style == line.style and not holdings.way_of(each.name)
            ]
            is_free = (line.id, line.plug) not in holdings.records
            if line.style in styles and is_free and len(leaked) == 1:
                [resource] = leaked
                resource.has_unknown_inputs, resource.was_held, resource.lost_by = True, True, None
                value = json.dumps({"region": resource.region, "name": resource.name})
                assert self._command("import", *self._name(line.id, line.plug), "--value", value)[0]
                return line
        return None

    def import_and_tear_down_elsewhere(self):
        """A session run in between notes the inputs, so that the teardown notices the change."""
        world = self._world
        if line := self.import_by_hand(DELETE_BY_INPUTS):
            if world.random.random() < 0.5:
                world.run("session", {})
            line.change_region()
            world.run("teardown", {})
            line.change_region()
        return bool(line)

    def reap(self):
        world, forced = self._world, ["--force"] * (self._world.random.random() < 0.3)
        if not world.holdings.records:
            return False
        world.edit()  # The nightly job's checkout is not the session's.
        words = self._reap("30s", *forced)
        set_aside = world.service.iam.sessions.get(world.session).set_aside
        if not forced and any(each not in world.holdings.view.set_aside for each in set_aside):
            world.violate("reap set a value aside without --force", words)
        world.reached["reap skips"] += "skipped" in words
        world.reached["reap deletes"] += self._teardown.has_deleted
        return True

    def reap_after_a_long_run(self):
        world = self._world
        run = world.run("session", {}, [Mishap("slow agent", "use")])
        if run.succeeded:
            words = self._reap(f"{SLOW_AGENT_SECONDS // 2}s", "--force")
            if self._teardown.has_deleted:
                world.violate("reap tore down a session whose run had just ended", words)
        return True

    def lose_the_store(self, has_backup=None):
        """Half the time there is an export to import, which holds the records and nothing else."""
        world = self._world
        if has_backup is None:
            has_backup = world.random.random() < 0.5
        backup = self.invoke("export", "--session", world.session).stdout if has_backup else ""
        kept = world.holdings.recorded() if has_backup else set()
        for resource in world.ledger.live():
            if resource.name not in kept and not resource.lost_by:
                world.ledger.write_off(resource, "a store that is lost")
        world.start_stack()
        if backup:
            assert self.invoke("import", "--from", "-", input=backup).exit_code == 0
            world.reached["export and import"] += 1
        return True

    def _reap(self, idle, *flags):
        world = self._world
        world.project.save()
        self._teardown = Run(world, "teardown", {})
        world.runs.append(self._teardown)
        chosen = [f"--label={name}={value}" for name, value in LABELS.items()]
        setup = ["-f", str(world.project.file)]
        done = self._command("reap", "--idle", idle, "--yes", *chosen, *setup, *flags)
        self._teardown.succeeded, words = done
        return words

    def _name(self, id, plug):
        return self._world.session, id, "--plug", plug

    def _brings_back(self, value, *arguments):
        """Only a value that is out of date already excuses a later run, and only with a warning."""
        world = self._world
        resources = [world.ledger.resources[name] for name in names_in(value)]
        recorded = world.holdings.recorded()
        succeeded, words = self._command(*arguments)
        for resource in resources:
            if succeeded and (resource.deleted_by or resource.name in recorded):
                resource.operator_was_warned |= "may be deleted already" in words
        return succeeded

    def _command(self, *arguments):
        self._world.note(f"\nplugstate {' '.join(arguments)}")
        done = self.invoke(*arguments)
        self._world.hear(f"{done.stderr}{done.exception or ''}")
        return done.exit_code == 0, done.stderr
