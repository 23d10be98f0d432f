"""The real `plugstate audit`, judged by the provider's own list."""

import json

from tests.resources.ledger import names_in
from tests.resources.plugs import ONE_RESOURCE

NOT_NAMED = "audit did not name a resource that is in no record"
FALSE_ALARM = "audit named a resource that is or becomes recorded"
NOT_MISSING = "audit did not name a record whose resource is gone"
FALSELY_MISSING = "audit called a record missing that is not"
GAVE_UP = "audit left a resource undecided without waiting"


class Auditor:
    def __init__(self, world):
        self._world = world
        self.slept = 0.0
        """The audit's own clock, which moves only when it sleeps."""

    def sleep(self, seconds):
        self.slept += seconds
        self._world.turns.before_audits_call()

    def audit_while_idle(self):
        """No run is active, so the findings must be exact."""
        world, findings = self._world, self._audit()
        for line in world.project.lines:
            if line.version != "stateless":
                own = [each for each in findings if each["id"] == line.id]
                self._check_resources(line, own)
                self._check_record(line, is_named=any(map(_is_missing, own)))

    def audit_during(self, steps):
        """`steps` yields after each step. The findings may be incomplete, but none may be false."""
        world, recorded_later, has_ended = self._world, set(), False
        resources = world.ledger.resources
        gone_before = {each for each in resources.values() if each.deleted_by}
        # No step here brings an id back into a record.
        irrelevant = {each for each in gone_before if each.name not in world.holdings.recorded()}

        def take_steps():
            for _ in steps:
                if has_ended:
                    recorded_later.update(world.holdings.recorded())

        with world.turns.beside(take_steps):
            findings, has_ended = self._audit(), True
        recorded_later |= world.holdings.recorded()
        world.reached["audit during runs"] += 1
        world.reached["audit waits for a run"] += self.slept > 2
        for finding in findings:
            world.reached[f"{finding['state']} during runs"] += 1
            if _is_missing(finding):
                self._check_missing(finding, set(resources.values()) - irrelevant, gone_before)
            elif finding["state"] == "undecided":
                if world.has_neighbour and self.slept < 60 and "unreadable" not in self._said:
                    world.violate(GAVE_UP, finding)
            else:
                resource = resources[finding["resource"]]
                if resource.name in recorded_later or resource.deleted_by:
                    self._check_alarm(resource)

    def _audit(self):
        world, self.slept = self._world, 0.0
        world.project.save()
        keeps_state = any(line.version != "stateless" for line in world.project.lines)
        summary = "audited the stack" if keeps_state else "nothing was audited"
        done = world.operator.invoke("audit", "--json", "-f", str(world.project.file))
        findings, self._said = list(map(json.loads, done.stdout.splitlines())), done.stderr
        world.note(f"audit after {self.slept} s: {findings}")
        assert summary in done.stderr, done.stderr
        assert "This entry is not judged" not in done.stderr, done.stderr
        assert (done.exit_code == 1) == any(each["state"] != "undecided" for each in findings)
        return findings

    def _check_resources(self, line, findings):
        world = self._world
        listed = set(world.ledger.list(line.style, line.region))
        leaked = listed - world.holdings.recorded(line.plug)
        named = {each["resource"]: each["state"] for each in findings if not _is_missing(each)}
        for name in named.keys() - leaked:
            world.violate(FALSE_ALARM, name)
        for name in leaked:
            if name not in named or (world.has_neighbour and named[name] != "unrecorded"):
                world.violate(NOT_NAMED, name)
            elif cause := world.ledger.resources[name].lost_by:
                world.reached[f"audit finds {cause}"] += 1

    def _check_record(self, line, *, is_named):
        world, records = self._world, self._world.holdings.records
        keys = [
            key for key in ((line.id, line.plug), (line.moved_from, line.plug)) if key in records
        ]
        held = [world.ledger.resources[name] for name in names_in(keys and records[keys[0]])]
        if not held:
            is_missing = False
        elif line.style in ONE_RESOURCE and len(held) == 1 and not held[0].has_unknown_inputs:
            is_missing = bool(held[0].deleted_by) and held[0].region == line.region
        else:
            return
        listed = set(world.ledger.list(line.style, line.region))
        if listed and not (world.has_neighbour or listed & world.holdings.recorded(line.plug)):
            is_missing = False  # The plug could be one that lists names and stores ARNs.
        if is_named != is_missing:
            world.violate(NOT_MISSING if is_missing else FALSELY_MISSING, line)
        elif is_missing:
            world.reached["audit finds a missing resource"] += 1

    def _check_alarm(self, resource):
        if resource.was_searched_for:
            self._world.reached["a leak that a later run adopts"] += 1
        elif resource.style == "one_marker" and self.slept >= 60:
            self._world.reached["a second create that outlasts the audit's wait"] += 1
        else:
            self._world.violate(FALSE_ALARM, resource)

    def _check_missing(self, finding, resources, gone_before):
        """A teardown that succeeds leaves no moment at which its records may be called missing."""
        style = finding["plug"].removeprefix("acme/")
        own = [each for each in resources if each.style == style]
        if style in ONE_RESOURCE and not any(
            each in gone_before
            or each.has_unknown_inputs
            or (each.deleted_by and not each.deleted_by.succeeded)
            for each in own
        ):
            self._world.violate(FALSELY_MISSING, finding)


def _is_missing(finding):
    return finding["state"] == "missing"
