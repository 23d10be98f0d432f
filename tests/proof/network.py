"""The way to the handlers: a network under the real SDK clients, and the table's stream."""

import json
from contextlib import suppress
from functools import partial

from botocore.credentials import Credentials

from plugstate import ApiError, Client, IamClient
from plugstate._client.transport import Response
from tests.proof.gist import milliseconds
from tests.proof.model import Reader
from tests.proof.referee import Request
from tests.support.service import URL, Answer

SESSION = "s"
MISHAPS = ["delayed", "duplicated", "reply lost"]
_ATTEMPTS = 3


class Network:
    def __init__(self, service, referee, reached):
        self.delayed = []
        self.events = []
        """Each stream event so far, as the request that delivers it."""
        self.tokens = {}
        """By run id."""
        self.readers = {}
        """The tokens of read-only runs, by `Reader`."""
        self.iam = IamClient(
            URL,
            region="us-east-1",
            credentials=Credentials("testing", "testing"),
            attempts=_ATTEMPTS,
            transport=partial(self._carry, None),
        )
        self._service = service
        self._referee = referee
        self._reached = reached
        self._clients = {}
        self._fates = []
        self._attempts = []
        self._outdated = []

    def client(self, run_id):
        if run_id not in self._clients:
            self._clients[run_id] = Client(
                URL,
                token=self.tokens[run_id],
                session_id=SESSION,
                attempts=_ATTEMPTS,
                transport=partial(self._carry, run_id),
            )
        return self._clients[run_id]

    def call(self, method, fates=()):
        """Call the SDK, whose attempts meet these fates. The referee judges each attempt."""
        self._fates, self._attempts = list(fates), []
        with suppress(ApiError):
            return method()

    def write(self, method, fates):
        """Like `call`, and what the SDK tells its caller must be true."""
        self._fates, self._attempts = list(fates), []
        try:
            method()
        except ApiError as error:
            failure = error.message
        else:
            assert self._attempts[-1].accepted, "The SDK acknowledged a write that was not stored"
            self._outdated += self._attempts
            return
        if any(attempt.accepted for attempt in self._attempts):
            assert "may have been stored" in failure, "The SDK denied a write that was stored"
            self._reached["SDK: failed, and says that it may have stored"] += 1

    def deliver_late(self, request):
        self.delayed.remove(request)
        self._late(request, partial(self._referee.deliver, request))

    def resume(self, paused):
        self._late(paused.request, partial(self._referee.resume, paused))

    def request(self, procedure, caller=None, **fields):
        """A request that no SDK made."""
        body = {"sessionId": SESSION, **fields}
        token = self.readers.get(caller) or self.tokens.get(caller)
        send = partial(self._service.post, procedure, body, token)
        return Request(procedure, body, caller, send)

    def collect_events(self):
        database = self._service.stack.database
        for id, record in database.events().items():
            self.events.append(self._sweep("SweepStream", {"Records": [record]}))
            database.remove_event(id)

    def schedule(self):
        return self._sweep("SweepSchedule", {})

    def _late(self, request, deliver):
        answer = deliver()
        if any(request is each for each in self._outdated):
            assert answer.refusal, f"A late {request.procedure} landed after it was acknowledged"
            self._reached[f"late copy of an acknowledged write: {answer.refusal[1]}"] += 1

    def _carry(self, caller, url, headers, body):
        procedure = url.rpartition("/")[2]
        send = partial(self._send, procedure, body, headers)
        request = Request(procedure, json.loads(body), caller, send)
        self._attempts.append(request)
        fate = self._fates.pop(0) if self._fates else None
        if fate in ("delayed", "duplicated"):
            self.delayed.append(request)
        answer = None if fate == "delayed" else self._referee.deliver(request, fate)
        if answer is None or fate == "reply lost":
            raise TimeoutError
        return Response(answer.status, answer.body)

    def _send(self, procedure, body, headers):
        answer = self._service.send(procedure, body, headers)
        if procedure == "runs.start" and answer.status == 200:
            run = answer.json
            if json.loads(body).get("readOnly"):
                self.readers[Reader(run["runId"], milliseconds(run["expiresAt"]))] = run["token"]
            else:
                self.tokens[run["runId"]] = run["token"]
        return answer

    def _sweep(self, function, event):
        def send():
            try:
                result = self._service.stack.invoke(function, event)
                failed = result.get("batchItemFailures") or result.get("failed")
            except ApiError:
                failed = True
            self._service.stack.emulator.save_stream()
            if failed:
                return Answer(503, {}, b'{"error": {"code": "unavailable"}}')
            return Answer(200, {}, b"{}")

        return Request("sweep", {"teardown": self._referee.model.teardown}, None, send)
