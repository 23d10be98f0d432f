"""The stack that is being verified, and the sessions that the checks may use on it."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from plugstate import ApiError, Client, IamClient, JsonValue
from plugstate._client.http import HttpTransport
from plugstate._client.transport import DEFAULT_ATTEMPTS, Response, is_loopback
from plugstate._contract.wire.base import Kind
from plugstate._contract.wire.sessions import SessionView
from plugstate_cli.location import session_in_scope, split_scope

PLUG = "plugstate/verify"

# Longer than any check, and short enough that a killed command leaves no run active for long.
_LEASE_SECONDS = 120


@dataclass(frozen=True)
class Run:
    id: str
    token: str
    client: Client

    def set(self, id: str, value: JsonValue) -> None:
        self.client.sessions.plug_state.set(id, PLUG, value)

    def values(self) -> dict[str, JsonValue]:
        return {each.id: each.value for each in self.client.sessions.plug_state.list().records}

    def finish(self) -> None:
        self.client.runs.finish("succeeded")


class Probe:
    """A torn-down session stays listed for good, so all checks share the same two."""

    def __init__(self, url: str) -> None:
        self.url = url = url.rstrip("/")
        self.iam = IamClient(url)
        self.stack_url, self.scope = split_scope(url)
        name = session_in_scope(url, f"plugstate-verify-{secrets.token_hex(6)}")
        self.session = f"{name}-a"
        self.other_session = f"{name}-b"
        self.to_clean_up: set[str] = set()

    def start(self, session: str, kind: Kind = "session") -> Run:
        """It supersedes any run that a failed check left, which would fail the next check."""
        return self._start(self.iam, session, kind, supersede=True)

    def start_if_idle(self, session: str) -> Run:
        """It uses a connection of its own, so that two threads can call it at once."""
        return self._start(IamClient(self.url), session, "session", supersede=False)

    def start_read_only(self, session: str) -> Run:
        started = self.iam.runs.start(session, read_only=True)
        return Run(started.run_id, started.token, self.client(session, started.token))

    def start_unsigned(self, session: str) -> Run:
        http = HttpTransport(use_proxy=not is_loopback(self.url))

        def without_signature(url: str, headers: Mapping[str, str], body: bytes) -> Response:
            return http(url, {"Content-Type": headers["Content-Type"]}, body)

        unsigned = IamClient(self.url, transport=without_signature)
        return self._start(unsigned, session, "session", supersede=True)

    def client(self, session: str, token: str, *, attempts: int = DEFAULT_ATTEMPTS) -> Client:
        return Client(self.url, token=token, session_id=session, attempts=attempts)

    def view(self, session: str) -> SessionView | None:
        try:
            return self.iam.sessions.get(session)
        except ApiError as error:
            if error.code != "not_found":
                raise
            return None

    def clean_up(self, session: str) -> None:
        """Tear the session down, and leave it no orphan and no interrupted create."""
        view = self.view(session)
        if view and (view.state == "open" or view.orphans):
            run = self.start(session, "teardown")
            state = run.client.sessions.plug_state
            # Looked up again: a create counts as interrupted only now that its run has ended.
            for create in self.iam.sessions.get(session).interrupted:
                state.resolve_interrupted(create.id, create.plug)
            state.report_orphans([])
            run.finish()

    def _start(self, iam: IamClient, session: str, kind: Kind, *, supersede: bool) -> Run:
        self.to_clean_up.add(session)  # First, since a call that fails may have started a run.
        started = iam.runs.start(
            session,
            kind=kind,
            lease_seconds=_LEASE_SECONDS,
            supersede=supersede,
            labels={"plugstate": "verify"},
        )
        return Run(started.run_id, started.token, self.client(session, started.token))
