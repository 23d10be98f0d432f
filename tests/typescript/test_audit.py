"""An audit of TypeScript plugs, of which some misbehave."""

import json

import pytest

from tests.audit.test_command import impatient_audit
from tests.typescript.support import PRELUDES

pytestmark = pytest.mark.slow

HOOKS = {
    "spins": "() => { for (;;); }",
    "string": "() => 'vm-1'",
    "numbers": "async () => [1]",
    "works": "async () => ['leaked']",
}


def test_an_on_list_that_blocks_node_or_gives_no_ids_is_named_and_the_others_go_on(project):
    for id, hook in HOOKS.items():
        plug = f'export default define({{ name: "t/{id}", onList: {hook} }});'
        project.write(f"{id}.ts", PRELUDES["ts"] + plug)
    setup = [{"id": id, "use": f"./{id}.ts"} for id in HOOKS]
    project.write("blaise.yml", json.dumps({"version": 1, "setup": setup}))
    project.run("run --session s -- true")

    done = impatient_audit(project, status=1, seconds=10)

    assert json.loads(done.out)["resource"] == "leaked"
    for id in ("spins", "string", "numbers"):
        assert f'(id "{id}"): onList' in done.err
