"""How plugs and COMMAND reach the provider, which lives in the test's process.

As a script, this is COMMAND: it tells the provider which resources it was handed.
"""

import json
import os
from http.client import HTTPConnection

VARIABLE = "PROVIDER"
"""A loopback port, or a key of IN_PROCESS."""
IN_PROCESS = {}


class ProviderDown(Exception):
    """The call may have taken effect."""


class Refused(Exception):
    """Nothing was made."""


class Provider:
    def __init__(self, env):
        self._env = env

    def create(self, style, region, role):
        return self._call("create", style, region, role)

    def delete(self, region, name):
        """Tolerates "not found"."""
        self._call("delete", region, name)

    def prepare(self):
        """A teardown's work before its `call_next()`. It deletes nothing."""
        self._call("prepare")

    def list(self, style, region):
        return self._call("list", style, region)

    def find(self, style):
        return self._call("find", style)

    def use(self):
        handed = [names for key, names in self._env.items() if key.startswith("HANDED_")]
        self._call("use", *" ".join(handed).split())

    def _call(self, *call):
        address = self._env[VARIABLE]
        reply = IN_PROCESS[address](*call) if address in IN_PROCESS else _post(address, call)
        if "error" in reply:
            raise {"down": ProviderDown, "refused": Refused}[reply["error"]]
        return reply["result"]


def provider_of(ctx):
    return Provider(ctx.agent.env)


def _post(port, call):
    connection = HTTPConnection("127.0.0.1", int(port))
    connection.request("POST", "/provider", json.dumps(call))
    return json.load(connection.getresponse())


if __name__ == "__main__":
    Provider(os.environ).use()
