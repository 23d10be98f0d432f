"""What a run of the test must have met, or its passing says too little."""

from tests.resources.ledger import LISTED_LEAKS, UNSEEN
from tests.resources.plugs import STYLES, TYPESCRIPT, VERSIONS
from tests.resources.run import ANYWHERE, AT_THE_PROVIDER, MISHAPS, ON_THE_WIRE
from tests.resources.world import ACTIONS, EDITS

COMMON = {
    *EDITS,
    *MISHAPS,
    *(f"style {style}" for style in STYLES),
    *(
        f"{run} {outcome}"
        for run in ("session", "teardown", "keep_going", "only", "strict")
        for outcome in ("succeeds", "fails")
    ),
    "teardown fails halfway",
    *ACTIONS,
    "reap skips",
    "reap deletes",
    "audit waits for a run",
    "audit finds a missing resource",
    *(f"{state} during runs" for state in ("unrecorded", "missing", "undecided")),
    # The ways of being accounted for.
    "record",
    "orphan",
    "set aside: dropped",
    "set aside: inputs_changed",
    "saved file",
    "interrupted create",
    "warned of a deleted resource",
}

_TOO_RARE = {"a create that outran the search", "brought back by an operator"}

RARE = {
    *(LISTED_LEAKS.keys() - _TOO_RARE),
    *(f"audit finds {leak}" for leak in UNSEEN.keys() - _TOO_RARE),
    *(f"style {style}" for style in TYPESCRIPT),
    *(f"{mishap} in prepare" for mishap in ANYWHERE),
    *(f"{mishap} in create" for mishap in ANYWHERE),
    *(f"version {version}" for version in VERSIONS),
    "interrupted creates, counted",
    "export and import",
    *(f"{mishap} in delete" for mishap in ANYWHERE + AT_THE_PROVIDER),
    *(
        f"{mishap} in {call}"
        for mishap in ANYWHERE + ON_THE_WIRE
        for call in ("start", "list", "markCreating", "set", "clear", "reportOrphans", "finish")
    ),
    "import in place of a record",
}
