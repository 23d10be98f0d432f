"""The runner under test: in this process, or the real command with real signals."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress

from werkzeug.wrappers import Response

from plugstate import RunFailed
from plugstate._api import Host, Job, RunOptions, Service, carry_out
from plugstate._stopping import Stopper
from plugstate_cli.local.loopback import LoopbackServer
from tests.resources import link
from tests.resources.plugs import ASYNC, STYLES, TYPESCRIPT
from tests.support.cli import PLUGSTATE, ROOT
from tests.support.service import URL


class Stopped(BaseException):
    pass


class InProcess:
    """Its time is the service's fake clock, so an outage of any length costs nothing."""

    styles = tuple(STYLES)
    outages = (7, 60)
    """How many calls an outage that passes may fail. The first release gave up after six."""
    endless_outage = 10_000

    def __init__(self, run):
        self._run = run
        self._words = []
        self._stopper = Stopper(self._hear)
        self._saved_at_death = None

    def carry_out(self, project, session, kind, options, state_home):
        """Whether the run succeeded, and all that it said."""
        self._state_home, key = state_home, str(id(self))
        link.IN_PROCESS[key] = self._while_alive(self._run.provider)
        host = Host(self._hear, self._hear, self._stopper, {link.VARIABLE: key})
        service = Service(URL, self._while_alive(self._run.post))
        agent = self._agent if kind == "session" else None
        try:
            job = Job(project.entries(), session, kind, RunOptions(**options), agent)
            carry_out(service, job, host)
            succeeded = True
        except (RunFailed, Stopped) as error:
            self._hear(str(error))
            succeeded = False
        del link.IN_PROCESS[key]
        if self._saved_at_death is not None:
            for path in self._saved() - self._saved_at_death:
                path.unlink()
        return succeeded, "\n".join(self._words)

    def signal(self):
        self._stopper.interrupt(Stopped())

    def kill(self):
        """The hooks unwind, but nothing that they send, say or save from now on counts."""
        self._saved_at_death = self._saved()
        raise Stopped

    def _saved(self):
        return set(self._state_home.glob("plugstate/*"))

    def _hear(self, text):
        if self._saved_at_death is None:
            self._words.append(text)

    def _while_alive(self, call):
        def guarded(*arguments):
            if self._saved_at_death is not None:
                raise Stopped
            return call(*arguments)

        return guarded

    @staticmethod
    def _agent(env, check):
        link.Provider(env).use()
        return 0


class Command:
    """`plugstate` in a process of its own. It waits on a request while a mishap strikes it."""

    program, env = PLUGSTATE, {}
    styles = tuple(STYLES)
    outages = (2, 4)
    endless_outage = 2

    def __init__(self, run):
        self._run = run
        self._one_call_at_a_time = threading.Lock()

    def carry_out(self, project, session, kind, options, state_home):
        project.save()
        with closing(LoopbackServer(self._serve)) as server:
            env = os.environ | self.env | {link.VARIABLE: str(server.port)}
            env["PYTHONPATH"] = os.pathsep.join([*filter(None, [env.get("PYTHONPATH")]), str(ROOT)])
            line = [self.program, "run" if kind == "session" else kind, *self.flags(options)]
            line += ["--session", session, "-f", project.file, "--url", server.url]
            if kind == "session":
                line += ["--", sys.executable, "-IS", link.__file__]
            self._process = subprocess.Popen(
                line,
                env=env,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
            try:
                _, words = self._process.communicate(timeout=180)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)
        return self._process.returncode == 0, words

    def flags(self, options):
        return [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in options.items()
        ]

    def signal(self):
        self._process.send_signal(signal.SIGTERM)
        time.sleep(0.15)  # Signals that are closer count as one, which would only be milder.

    def kill(self):
        self._process.kill()

    def _serve(self, request):
        with self._one_call_at_a_time:
            return serve(self._run, request)


class WithTypeScript(Command):
    """The project's folder needs a node_modules with plugstate and zod."""

    styles = (*TYPESCRIPT, "safe", "async", "several")


def serve(caller, request):
    """Both the API and the provider, by the `post` and `provider` of a run or the operator."""
    if request.path == "/provider":
        return Response(json.dumps(caller.provider(*json.loads(request.get_data()))))
    try:
        reply = caller.post(request.url, dict(request.headers), request.get_data())
    except TimeoutError:
        return Response("", 504)
    return Response(reply.body, reply.status)


def released(release):
    class Released(Command):
        program, env = str(release.program), release.env
        styles = tuple(style for style in STYLES if style not in ASYNC)
        outages = (6, 7)

        def flags(self, options):
            return ["--supersede"] if "supersede" in options else []

    return Released
