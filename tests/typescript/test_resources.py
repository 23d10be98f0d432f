"""The resource test of tests/resources/, with TypeScript plugs among the Python ones."""

import pytest

from tests.resources.runners import WithTypeScript
from tests.resources.world import worlds

pytestmark = pytest.mark.slow


def test_the_resources_of_typescript_plugs_are_accounted_for_and_audited(tmp_path, installed):
    (tmp_path / "node_modules").symlink_to(installed / "node_modules")

    with worlds(tmp_path, WithTypeScript) as (world_of, reached):
        world_of(0).live(6)

    assert reached["style typescript"]
    assert reached["style parallel"]
