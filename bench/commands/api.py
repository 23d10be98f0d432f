"""A project's store behind an HTTPS URL on this machine, to which commands sign their requests."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import certifi
from werkzeug.serving import make_server, make_ssl_devcert
from werkzeug.wrappers import Request, Response

from bench.commands.project import Project, scratch

# A short spelling of 127.0.0.1. The client does not take it for a local stack, so it loads
# botocore and signs, as it does for a deployed one.
_HOST = "127.1"


class Api(NamedTuple):
    url: str
    requests: list[str]
    """The procedure of each request so far."""


@contextmanager
def served(project: Project) -> Iterator[Api]:
    requests = []
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with scratch() as folder, project.transport() as transport:

        @Request.application
        def application(request: Request) -> Response:
            authorization = request.headers["Authorization"]
            if not ("Credential=bench/" in authorization or authorization.startswith("Bearer")):
                return Response("The request is not signed.", 403)
            requests.append(request.path.rpartition("/")[2])
            reply = transport(request.url, dict(request.headers), request.get_data())
            return Response(reply.body, reply.status, content_type="application/json")

        certificate, key = make_ssl_devcert(str(folder / "api"), host=_HOST)
        # With all the public authorities too, since a real run has to load them.
        bundle = folder / "bundle.pem"
        bundle.write_bytes(Path(certifi.where()).read_bytes() + Path(certificate).read_bytes())
        os.environ["AWS_CA_BUNDLE"] = str(bundle)
        server = make_server(
            "127.0.0.1", 0, application, threaded=True, ssl_context=(certificate, key)
        )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield Api(f"https://{_HOST}:{server.port}", requests)
        finally:
            server.shutdown()
            del os.environ["AWS_CA_BUNDLE"]
