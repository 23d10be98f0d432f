"""The provider, whose resources are the truth, and the promises held against it."""

import json
import re
from dataclasses import dataclass, field
from types import SimpleNamespace

_MAYBE_DELETED = "may be deleted already"
_ENDS_THE_RUN = {"cancel", "supersede", "lease expiry", "endless outage"}

UNSEEN = {
    "a create outside creating()": "A create outside `creating()`",
    "a second create under one marker": "A second create under one marker",
    "a search that misses": "A search that misses",
    "a create that outran the search": "A create that is still under way",
    "an id that its plug let go": "leaves out a live resource's id, or a `clear` without a delete",
    "a delete that does nothing": "A delete that does nothing",
    "changed inputs without digests": "Changed inputs of a record without digests",
    "a store that is lost": "A store that is lost",
}
"""The leaks that only an audit finds."""

LISTED_LEAKS = {
    "no on_teardown": "has no `on_teardown`",
    "a field that the type ignores": "has a field that the plug's type ignores",
    "a create tried again": "tries a failed create again",
    "brought back by an operator": "`restore` or a late `import`",
    "handed out by a superseded run": "superseded by a teardown",
    "handed out after a delete by hand": "deleted by hand",
    **UNSEEN,
}
"""The only exceptions to the promises, each with the words by which docs/leaks.md lists it."""

BY_HAND = SimpleNamespace(succeeded=False)
"""In place of the run that deleted a resource."""


@dataclass(eq=False)
class Resource:
    name: str
    style: str
    region: str
    role: str
    made_ms: int
    run: object = field(repr=False)
    mishap: str | None = None
    """What struck its create."""
    deleted_by: object = field(default=None, repr=False)
    was_held: bool = False
    """Once its id was in a value, no interrupted create stands for it."""
    outran_search: bool = False
    was_searched_for: bool = False
    survived_delete: bool = False
    has_unknown_inputs: bool = False
    """It was imported by hand, and no session run has noted the inputs that it was made with."""
    met_other_inputs: bool = False
    """A session run may have noted the wrong ones."""
    lost_by: str | None = None
    """The listed leak or the violation by which it is no longer accounted for."""
    operator_was_warned: bool = False

    @property
    def plug(self):
        return f"acme/{self.style}"


def names_in(value):
    return set(re.findall(r"r-\d+", json.dumps(value)))


class Ledger:
    """One session's. `violate` takes the kind of violation and what it befell."""

    def __init__(self, clock, reached, violate):
        self.resources = {}
        self._clock, self._reached, self._violate = clock, reached, violate
        self._searcher, self._last_search = None, 0

    def create(self, run, style, region, role):
        name = f"r-{len(self.resources) + 1}"
        self.resources[name] = resource = Resource(name, style, region, role, self._clock.ms, run)
        resource.outran_search = self._last_search > run.began_ms and self._searcher is not run
        run.made.append(resource)
        return name

    def delete(self, run, region, name):
        resource = self.resources[name]
        if resource.region == region and not resource.deleted_by:
            resource.deleted_by = run

    def prepare(self, run):
        pass

    def list(self, style, region):
        return [each.name for each in self.live() if (each.style, each.region) == (style, region)]

    def find(self, run, style):
        self._searcher, self._last_search = run, self._clock.ms
        found = [each for each in self.live() if each.style == style]
        for resource in found:
            resource.was_searched_for = True
        return [(each.region, each.name) for each in found]

    def use(self, run, *names):
        for resource in map(self.resources.get, names):
            resource.has_unknown_inputs &= resource.met_other_inputs
            if resource.deleted_by:
                run.handed_deleted.append(resource)

    def note_inputs(self, lines):
        """Of a session run that is about to start."""
        regions = {line.style: line.region for line in lines}
        for resource in self.resources.values():
            if resource.has_unknown_inputs:
                resource.met_other_inputs |= regions.get(resource.style) != resource.region

    def write_off(self, resource, leak):
        self._reached[leak] += 1
        resource.lost_by = leak

    def live(self):
        return [each for each in self.resources.values() if not each.deleted_by]

    def check(self, holdings, runs, words):
        """After a step, with its runs and all that they and the operator's commands said."""
        loose = []
        for resource in self.live():
            if way := holdings.way_of(resource.name):
                self._reached[way] += 1
                resource.was_held, resource.lost_by = True, None
            elif resource.lost_by:
                continue
            elif any(resource.name in run.must_keep for run in runs):
                self._lose("a supervisor's kill cost an id that was handed to set", resource)
            elif leak := _listed_leak(resource, runs, words, loose):
                self.write_off(resource, leak)
            elif resource.was_held:
                self._lose("a recorded resource is nowhere", resource)
            else:
                loose.append(resource)
        for run in runs:
            self._check_creates(run, holdings)
            self._check_handed_out(run, runs)
            if run.was_lost_before_deleting and run.has_deleted:
                self._violate("a teardown deleted although it had been ended before", run.words)
        self._check_interrupted([each for each in loose if not each.lost_by], holdings)

    def _check_interrupted(self, loose, holdings):
        """Each needs a create of its own, of its plug, listed since before it was made."""
        spare = [
            (create.started_at.timestamp() * 1000, create.plug)
            for create in holdings.view.interrupted
            for _ in range(create.count)
        ]
        for resource in loose:
            fits = [at for at in spare if at[1] == resource.plug and at[0] <= resource.made_ms + 1]
            if not fits:
                self._lose("a resource has no interrupted create of its own", resource)
                continue
            spare.remove(max(fits))
            self._reached["interrupted create"] += 1
            if any(each.plug == resource.plug and each is not resource for each in loose):
                self._reached["interrupted creates, counted"] += 1

    def _check_creates(self, run, holdings):
        """An interrupted create is the last resort: it does not say which resource to delete."""
        for resource in run.made:
            if run.was_cut_short or resource.mishap == "provider down" or resource.deleted_by:
                continue
            if resource.lost_by:
                continue
            way = holdings.way_of(resource.name)
            if way is None:
                cause = "one signal" if run.signals else "a set that failed"
                self._lose(f"{cause} cost the id of a new resource", resource)
            elif way == "saved file" and not _ENDS_THE_RUN & set(+run.struck):
                self._violate("a set gave up while its run was active", resource)
            elif way == "saved file" and "plugstate import --from" not in run.words:
                self._violate("a saved file was not announced", resource)

    def _check_handed_out(self, run, runs):
        for resource in run.handed_deleted:
            if _said(run.words, resource, _MAYBE_DELETED):
                self._reached["warned of a deleted resource"] += 1
            elif resource.deleted_by is BY_HAND:
                self._reached["handed out after a delete by hand"] += 1
            elif resource.operator_was_warned:
                self._reached["brought back by an operator"] += 1
            elif resource.deleted_by in runs[runs.index(run) + 1 :] and not run.succeeded:
                self._reached["handed out by a superseded run"] += 1
            else:
                self._violate("a deleted resource was handed out without a warning", resource)

    def _lose(self, kind, resource):
        resource.lost_by = kind
        self._violate(kind, resource)


def _listed_leak(resource, runs, words, loose):
    """Each is as narrow as its cause, and needs its announcement in the step that loses it."""
    style, is_new = resource.style, not resource.was_held
    if style == "no_teardown" and _said(words, resource, "no on_teardown, so its"):
        return "no on_teardown"
    was_set_over = any(each.kind == "session" for each in runs)
    if resource.role == "disk" and was_set_over and _said(words, resource, r"ignores \(disk\)"):
        return "a field that the type ignores"
    if resource.mishap == "provider down" and _said(words, resource, r"an earlier creating\(\)"):
        return "a create tried again"
    if style == "logs" and is_new and _said(words, resource, "took over"):
        return "a search that misses"
    return _unseen_leak(resource, loose)


def _unseen_leak(resource, loose):
    """Nothing can announce these."""
    style, run, is_new = resource.style, resource.run, not resource.was_held
    no_reply = resource.mishap in ("provider down", "signal", "two signals")
    if style == "unannounced" and is_new and (no_reply or run.struck["kill"]):
        return "a create outside creating()"
    is_second = any(each.style == style for each in run.made[: run.made.index(resource)])
    if style == "one_marker" and is_new and is_second and (no_reply or run.was_cut_short):
        return "a second create under one marker"
    if style == "parallel" and any((each.run, each.style) == (run, style) for each in loose):
        return "a second create under one marker"  # Both failed, and a run's markers count as one.
    if style == "forgets" and (not is_new or not (no_reply or run.was_cut_short)):
        return "an id that its plug let go"
    if resource.survived_delete:
        return "a delete that does nothing"
    if resource.has_unknown_inputs:
        return "changed inputs without digests"
    if style == "looks" and is_new and resource.outran_search and run.was_cut_short:
        return "a create that outran the search"
    return None


def _said(words, resource, pattern):
    return re.search(f'Plug "{resource.plug}" .*{pattern}', words)
