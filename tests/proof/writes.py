"""The writes that the state machine draws, and the SDK's call for each."""

import itertools
from functools import partial
from typing import NamedTuple

from hypothesis import strategies as st

# Few keys, so that writes collide.
KEYS = list(itertools.product(["a", "b"], ["acme/p", "acme/q"]))
_NAMES = [
    *["set"] * 3,
    "set with inputs",
    "set without inputs",
    "set again",
    "set beside an open create",
    "clear beside an open create",
    "replace a dropped value",
    "migrate",
    "create anew",
    "create anew with the same id",
    "clear",
    "dropped",
    "inputs_changed",
    "forget_set_aside",
    "report_orphans",
    "report a teardown",
    *["move", "mark_creating"] * 2,
    "resolve_interrupted",
]


class Write(NamedTuple):
    name: str
    key: tuple
    orphans: dict | None = None


keys = st.sampled_from(KEYS)
reports = st.dictionaries(keys, st.sampled_from(["removed", "replaced", "undeclared"]), max_size=2)
writes = st.builds(Write, st.sampled_from(_NAMES), keys, reports)


def as_call(write, state, model, serial):
    """Each value is a new `serial`, so that an older value that reappears is noticed."""
    id, plug = write.key
    orphans = [{"id": i, "plug": p, "reason": why} for (i, p), why in (write.orphans or {}).items()]
    set_ = partial(state.set, id, plug)
    anew = partial(set_, why="inputs_changed", inputs={"region": str(serial)})
    revisions = [each.version.revision for each in model.set_aside[-2:]]
    return {
        "set": partial(set_, serial),
        "set with inputs": partial(set_, serial, inputs={"region": str(serial)}),
        "set without inputs": partial(set_, serial, inputs={}),
        "set again": partial(set_, model.values.get(write.key, serial)),
        "set beside an open create": partial(set_, serial, keep_marker=True),
        "clear beside an open create": partial(state.clear, id, plug, keep_marker=True),
        "replace a dropped value": partial(set_, serial, why="dropped"),
        "migrate": partial(set_, serial, why="migrated"),
        "create anew": partial(anew, serial),
        "create anew with the same id": partial(anew, model.values.get(write.key, serial)),
        "clear": partial(state.clear, id, plug),
        "dropped": partial(state.clear, id, plug, why="dropped"),
        "inputs_changed": partial(state.clear, id, plug, why="inputs_changed"),
        "forget_set_aside": partial(state.forget_set_aside, id, plug, revisions),
        "report_orphans": partial(state.report_orphans, orphans),
        "report a teardown": partial(
            state.report_orphans, orphans, tearing_down=[{"id": id, "plug": plug}]
        ),
        "move": partial(state.move, id, plug, from_id="b" if id == "a" else "a"),
        "mark_creating": partial(state.mark_creating, id, plug),
        "resolve_interrupted": partial(state.resolve_interrupted, id, plug),
    }[write.name]
