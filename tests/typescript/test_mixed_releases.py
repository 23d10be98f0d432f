"""A project may upgrade its Python package and keep the npm package of 1.1, or the reverse.

The archive never changes. It is the output of:

    git archive --format=tar.gz -9 193eed6 typescript/src typescript/package.json \
        typescript/tsconfig.json typescript/tsconfig.build.json
"""

import tarfile
from pathlib import Path

import pytest

from tests.compat.release import Release
from tests.typescript.support import npm

pytestmark = pytest.mark.slow

HARNESS_TEST = """
import { createPlugHarness, memoryStateStore } from "plugstate/testing";
import plug from "./vm.mjs";
const store = memoryStateStore([{ id: "vm", plug: "t/vm", value: "old" }]);
const harness = createPlugHarness(plug, { id: "vm", store });
const { env } = await harness.session();
await harness.teardown();
console.log(env.VMS, store.records.size);
"""
PLUG = """export default define({
  inputs: z.object({ region: z.string().default("east"), tags: z.object({}).default({}) }),
  persisted: z.record(z.string(), z.string()),
  onMigrate: (ctx, old) => ({ old }),
  async onSession({ inputs, persisted, agent }, next) {
    await persisted.creating(() => persisted.set({ ...persisted.value, [inputs.region]: "vm_1" }));
    agent.env.VMS = Object.keys(persisted.value).join();
    await next();
  },
  onTeardown: (ctx, next) => next(),
});"""


def use_released_npm_package(project, folder):
    with tarfile.open(Path(__file__).with_name("release-1.1.tar.gz")) as archive:
        archive.extractall(folder, filter="data")
    (folder / "node_modules").symlink_to(project.folder / "node_modules")
    npm(folder / "typescript", "run", "build")
    (project.folder / "node_modules/plugstate").unlink()
    (project.folder / "node_modules/plugstate").symlink_to(folder / "typescript")


@pytest.mark.parametrize("released", ["npm", "python"])
def test_either_package_works_with_the_others_last_release(project, tmp_path, released):
    project.source("vm.mjs", PLUG)
    project.write("harness.mjs", HARNESS_TEST)
    project.setup({"id": "vm", "use": "./vm.mjs"})
    project.run("run --session s")
    if released == "npm":
        use_released_npm_package(project, tmp_path / "release")
    else:
        release = Release(tmp_path / "release", "1.1")
        project.program, project.env = str(release.program), release.env

    assert project.run("run --strict --session s -- printenv VMS").out == "east\n"
    project.run("teardown --strict --session s")
    assert npm(project.folder, "exec", "-c", "node harness.mjs", **project.env) == "old,east 0\n"
