"""The dashboard's routes, headers and error pages."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from importlib.resources import files

from pydantic import ValidationError
from werkzeug.exceptions import BadRequest, Forbidden, HTTPException, MethodNotAllowed, NotFound
from werkzeug.utils import redirect
from werkzeug.wrappers import Request, Response

from plugstate import IamClient
from plugstate._contract.limits import MAX_ID_BYTES
from plugstate._contract.names import check_name
from plugstate._contract.wire.sessions import SessionView
from plugstate.errors import ApiError, NoAnswer, PlugstateError
from plugstate_cli.dashboard import attention, markup, selection, timeouts
from plugstate_cli.dashboard.query import Query
from plugstate_cli.dashboard.reading import SessionReader, StillReading
from plugstate_cli.local.loopback import View
from plugstate_cli.output.session_tables import unreadable_records

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

_FAILURE_BY_CODE = {
    "forbidden": (403, "The API refused the call"),
    "state_unreadable": (502, "The session cannot be read"),
    "unavailable": (503, "The API is unavailable"),
}
_OTHER_FAILURE = (502, "The call to the API failed")
_STILL_READING = "There are many, or the API is slow. The read goes on, so nothing is lost."


def dashboard_view(client: IamClient, flags: Sequence[str] = ()) -> View:
    """`flags` are the CLI's words for the API that `client` calls. Each command shown has them."""
    return _Dashboard(client, flags).respond


class _Dashboard:
    def __init__(self, client: IamClient, flags: Sequence[str]) -> None:
        self._client = client
        self._reader = SessionReader(client)
        self._templates = markup.templates(flags)
        self._routes: dict[str, Callable[[Request], Response]] = {
            "/": self._sessions,
            "/session": self._session,
            "/style.css": partial(_asset, "style.css", "text/css"),
            "/icon.svg": partial(_asset, "icon.svg", "image/svg+xml"),
        }

    def respond(self, request: Request) -> Response:
        try:
            response = self._route(request)
        except HTTPException as error:
            response = self._page("error", error.code, title=error.name, message=error.description)
        except StillReading:
            response = self._failure(request, 503, "Still reading the sessions", _STILL_READING)
        except PlugstateError as error:
            code = error.code if isinstance(error, ApiError) else ""
            status, title = _FAILURE_BY_CODE.get(code, _OTHER_FAILURE)
            # The service's own `forbidden` is for a session outside the scope.
            keys_refused = code == "forbidden" and isinstance(error, NoAnswer)
            response = self._failure(request, status, title, str(error), keys_refused=keys_refused)
        response.headers.update(_HEADERS, Allow="GET, HEAD")
        return response

    def _route(self, request: Request) -> Response:
        if request.method not in ("GET", "HEAD"):
            raise MethodNotAllowed(description="The dashboard is read-only.")
        if _is_embedded_elsewhere(request):
            raise Forbidden("Another site may link to the dashboard, but not load it.")
        if request.path not in self._routes:
            raise NotFound("The dashboard has no such page.")
        return self._routes[request.path](request)

    def _sessions(self, request: Request) -> Response:
        query = _query(request)
        try:
            part = self._reader.part(query.cursor, fresh=query.fresh or _is_reload(request))
        except ApiError as error:
            if query.cursor and error.code == "invalid_request":
                raise BadRequest(error.message) from error
            raise
        if query.fresh and part.kept:
            # Take `fresh` out of the address, or the Back button would read everything again.
            return redirect(query.link(page=query.page), 303)
        selected = selection.select(part.sessions, query, datetime.now(UTC))
        return self._page("sessions", query=query, part=part, selection=selected)

    def _session(self, request: Request) -> Response:
        query, wanted = _query(request), request.args.get("id") or request.args.get("session", "")
        session = timeouts.in_time(partial(self._find, _spellings(wanted)))
        if session is None:
            search = Query(search=wanted).link()
            return self._page("unknown", 404, session_id=wanted, search=search)
        summary = attention.summarize(session)
        return self._page(
            "session",
            query=query,
            session=session,
            summary=summary,
            problems=list(attention.problems(summary, datetime.now(UTC))),
            last=attention.last_run(session),
            unreadable=unreadable_records(session),
            is_tearing_down=attention.is_tearing_down(summary),
        )

    def _find(self, spellings: list[str]) -> SessionView | None:
        for session_id in spellings:
            try:
                return self._client.sessions.get(session_id)
            except ApiError as error:
                if error.code != "not_found":
                    raise
        return None

    def _failure(
        self, request: Request, status: int, title: str, message: str, *, keys_refused: bool = False
    ) -> Response:
        again = request.full_path.removesuffix("?")
        return self._page(
            "failure", status, title=title, message=message, again=again, keys_refused=keys_refused
        )

    def _page(self, template: str, status: int | None = 200, **context: object) -> Response:
        html = self._templates.get_template(f"{template}.html").render(context)
        return Response(html, status, mimetype="text/html")


def _spellings(pasted: str) -> list[str]:
    """The id as it was typed, and then without spaces around it, which pasting often adds."""
    valid = []
    for spelling in dict.fromkeys([pasted, pasted.strip()]):
        try:
            valid.append(check_name(spelling, MAX_ID_BYTES))
        except ValueError as error:
            problem = f"A session id {error}."
    if not valid:
        raise BadRequest(problem)
    return valid


def _query(request: Request) -> Query:
    # A form sends its empty fields too.
    fields = {name: value for name, value in request.args.items() if value}
    labels = sorted(set(filter(None, request.args.getlist("label"))))
    try:
        return Query.model_validate({**fields, "label": labels})
    except ValidationError as error:
        problems = (f"{each['loc'][0]}: {each['msg']}." for each in error.errors())
        raise BadRequest(" ".join(problems)) from error


def _asset(name: str, mimetype: str, request: Request) -> Response:
    return Response((files(__package__) / "static" / name).read_bytes(), mimetype=mimetype)


def _is_reload(request: Request) -> bool:
    return bool(request.cache_control.no_cache) or request.cache_control.max_age == 0


def _is_embedded_elsewhere(request: Request) -> bool:
    """Another site could not read the reply, but it could make API calls at the operator's cost."""
    foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    return foreign and request.headers.get("Sec-Fetch-Dest") != "document"
