"""Every release of the npm package starts `python -m plugstate._node.harness`, so the name stays.

The program is `plugstate._npm_harness`. It is built on `plugstate.testing`, a layer above this one.
"""

import runpy

if __name__ == "__main__":
    runpy.run_module("plugstate._npm_harness", run_name="__main__")
