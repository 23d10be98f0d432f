"""The faults and pauses that one invocation's AWS calls can meet. One of them is its `fate`."""

import math
import threading
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass

from botocore.exceptions import ReadTimeoutError

from tests.support.aws import aws_error, cancelled

COMMITS = ("PutItem", "TransactWriteItems")
RESERVE = "UpdateItem"
READS = ("GetItem", "BatchGetItem", "TransactGetItems", "Query", "Scan")
KMS = ("GenerateDataKey", "Decrypt", "ReEncrypt", "GenerateMac")


def _conflict(operation):
    if operation.startswith("Transact"):
        return cancelled("TransactionConflict")
    return aws_error("TransactionConflictException")


def _throttled(operation):
    if operation == "TransactWriteItems":
        return cancelled("ThrottlingError")
    return aws_error("ThrottlingException")


ERRORS = {
    # name: (operations, the error for an operation, how many calls it hits)
    "conflict": ((*COMMITS, RESERVE, "TransactGetItems"), _conflict, 2),
    "endless conflict": (COMMITS, _conflict, math.inf),
    "throttled commit": (COMMITS, _throttled, 1),
    "throttled read": (READS, _throttled, 1),
    "KMS fault": (KMS, lambda _: aws_error("KMSInternalException", 500), 1),
    "key disabled": (KMS, lambda _: aws_error("DisabledException"), math.inf),
}
FAULTS = [*ERRORS, "commit unanswered"]
PAUSED_BEFORE_COMMIT = "paused before its commit"
PAUSED_AFTER_ONE_CALL = "paused after one call"
PAUSES = [PAUSED_BEFORE_COMMIT, PAUSED_AFTER_ONE_CALL]


@dataclass
class Trace:
    """What became of an invocation's AWS calls."""

    fate: str | None
    calls: int = 0
    hits: int = 0
    committed: bool = False
    reserved: bool = False
    """Its last write was to reserve the head."""


class FaultInjector:
    """Applies the running invocation's fate to its AWS calls."""

    def __init__(self, service):
        self._trace = Trace(None)
        for client in (service.dynamodb, service.kms):
            client.meta.events.register("before-parameter-build.dynamodb.Query", self._paginate)
            client.meta.events.register("before-call", self._before)
            client.meta.events.register("after-call", self._after)

    @contextmanager
    def injecting(self, fate):
        self._trace = Trace(fate)
        try:
            yield self._trace
        finally:
            self._trace = Trace(None)

    def _paginate(self, params, **_):
        if self._trace.fate == PAUSED_AFTER_ONE_CALL:
            params["Limit"] = 2

    def _before(self, model, **_):
        trace = self._trace
        trace.calls += 1
        if trace.fate in ERRORS:
            operations, error, times = ERRORS[trace.fate]
            if model.name in operations and trace.hits < times:
                trace.hits += 1
                return error(model.name)
        elif trace.fate == PAUSED_BEFORE_COMMIT and model.name in COMMITS:
            self._pause(trace)
        return None

    def _after(self, model, http_response, **_):
        trace = self._trace
        if model.name == RESERVE and http_response.status_code == 200:
            trace.reserved = True
        if model.name in COMMITS and http_response.status_code == 200:
            trace.committed, trace.reserved = True, False
            if trace.fate == "commit unanswered":
                trace.hits += 1
                raise ReadTimeoutError(endpoint_url="the emulator")
        if trace.fate == PAUSED_AFTER_ONE_CALL and trace.calls == 1:
            self._pause(trace)

    def _pause(self, trace):
        if not trace.committed:
            threading.current_thread().pause()


class Invocation(threading.Thread):
    """A call that can stop halfway. It and its caller never run at once, so a seed replays."""

    def __init__(self, call):
        super().__init__(daemon=True)
        self.outcome = Future()
        self._call = call
        self._stopped, self._resumed = threading.Semaphore(0), threading.Semaphore(0)
        self.start()
        self._stopped.acquire()

    def run(self):
        try:
            self.outcome.set_result(self._call())
        except BaseException as error:
            self.outcome.set_exception(error)
        self._stopped.release()

    def pause(self):
        self._stopped.release()
        self._resumed.acquire()

    def resume(self):
        self._resumed.release()
        self._stopped.acquire()
        return self.outcome.result()
