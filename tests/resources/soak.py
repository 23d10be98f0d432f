"""The resource test's long run. `make soak` names this file; the default suite skips it."""

import os
import time
from collections import Counter

from tests.resources.reach import COMMON, RARE
from tests.resources.runners import Command, InProcess, WithTypeScript
from tests.resources.world import STEPS_PER_SESSION, explore
from tests.typescript.conftest import installed  # noqa: F401


def setting_of(seed):
    """The runner, and whether the operator's commands, audits among them, go to a URL."""
    if seed % 500 == 0:
        return WithTypeScript, True
    if seed % 250 == 125:
        return Command, True
    return InProcess, seed % 3 == 0


def test_every_live_resource_is_accounted_for_over_a_long_run(tmp_path, installed):  # noqa: F811
    (tmp_path / "node_modules").symlink_to(installed / "node_modules")
    sessions = -(-int(os.environ["SOAK_STEPS"]) // STEPS_PER_SESSION)
    first = int(os.environ["SOAK_SEED"]) * 1_000_000
    seeds, began = range(first, first + sessions), time.monotonic()

    reached = Counter()
    for runner, at_url in dict.fromkeys(map(setting_of, seeds)):
        chosen = [seed for seed in seeds if setting_of(seed) == (runner, at_url)]
        reached += explore(tmp_path, chosen, runner, at_url=at_url)

    for what, count in sorted(reached.items()):
        print(f"{count:>9,}  {what}")
    print(f"{time.monotonic() - began:.0f} s, and {sum(os.times()[:4]):.0f} s of CPU")
    assert (COMMON | RARE) - reached.keys() == set()
