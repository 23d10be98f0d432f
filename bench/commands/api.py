"""A project's store behind an HTTPS URL on this machine, to which commands sign their requests."""

import os
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import certifi
from werkzeug.serving import make_ssl_devcert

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
    with scratch() as folder, project.transport() as transport:

        class Handler(BaseHTTPRequestHandler):
            # As API Gateway does, it keeps the connection open. Werkzeug's server would not.
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self) -> None:
                authorization = self.headers["Authorization"]
                assert "Credential=bench/" in authorization or authorization.startswith("Bearer")
                requests.append(self.path.rpartition("/")[2])
                body = self.rfile.read(int(self.headers["Content-Length"]))
                reply = transport(self.path, dict(self.headers), body)
                self.send_response_only(reply.status)
                self.send_header("Content-Length", str(len(reply.body)))
                self.end_headers()
                self.wfile.write(reply.body)

        certificate, key = make_ssl_devcert(str(folder / "api"), host=_HOST)
        # With all the public authorities too, since a real run has to load them.
        bundle = folder / "bundle.pem"
        bundle.write_bytes(Path(certifi.where()).read_bytes() + Path(certificate).read_bytes())
        os.environ["AWS_CA_BUNDLE"] = str(bundle)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield Api(f"https://{_HOST}:{server.server_port}", requests)
        finally:
            server.shutdown()
            server.server_close()
            del os.environ["AWS_CA_BUNDLE"]
