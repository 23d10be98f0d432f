"""Posting a request over the network."""

import os
import ssl
from collections.abc import Mapping
from functools import cached_property
from http.cookiejar import DefaultCookiePolicy
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter

from plugstate._client.transport import DEFAULT_TIMEOUT, Response

_CONNECT_TIMEOUT = 5.0
_CONNECTIONS_KEPT = 64
_CA_BUNDLE = "AWS_CA_BUNDLE"


class HttpTransport:
    """Threads may share one. The `strerror` of its OSError, if there is one, is safe to show."""

    def __init__(self, *, timeout: float = DEFAULT_TIMEOUT, use_proxy: bool = True) -> None:
        self._timeout = (min(_CONNECT_TIMEOUT, timeout), timeout)
        self._session = requests.Session()
        self._session.trust_env = use_proxy
        # Without an auth of its own, requests replaces Authorization with a ~/.netrc entry.
        self._session.auth = lambda request: request
        # Without cookies, threads can share the session: its connection pool has a lock.
        self._session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(pool_maxsize=_CONNECTIONS_KEPT))

    def __call__(self, url: str, headers: Mapping[str, str], body: bytes) -> Response:
        setting, bundle = self._ca_bundle if url.startswith("https:") else (None, None)
        if bundle and not Path(bundle).exists():
            raise OSError(None, f"TLS failed: {setting} names {bundle}, which does not exist")
        try:
            reply = self._session.post(
                url,
                data=body,
                headers=headers,
                timeout=self._timeout,
                allow_redirects=False,
                verify=bundle,
            )
        except requests.exceptions.SSLError as error:
            raise OSError(None, self._explain(error)) from error
        retry_after, date = reply.headers.get("Retry-After"), reply.headers.get("Date")
        return Response(reply.status_code, reply.content, retry_after, date)

    @cached_property
    def _ca_bundle(self) -> tuple[str, str | None]:
        """The setting that names the CAs to trust, and the file, found as the AWS CLI finds it."""
        if bundle := os.environ.get(_CA_BUNDLE):
            return _CA_BUNDLE, bundle
        return "ca_bundle in the AWS profile", _bundle_of_profile()

    def _explain(self, error: BaseException) -> str:
        while not isinstance(error, ssl.SSLError) and error.__context__:
            error = error.__context__
        cause = getattr(error, "verify_message", None) or getattr(error, "reason", None)
        setting, bundle = self._ca_bundle
        advice = (
            f"{setting} names {bundle}, which must hold the server's CA in PEM format"
            if bundle
            else f"if your network has a CA of its own, set {_CA_BUNDLE} to its PEM file"
        )
        return f"TLS failed: {str(cause or type(error).__name__).rstrip('.')}; {advice}"


def _bundle_of_profile() -> str | None:
    # Imported here because botocore is slow to load, and a local stack has no TLS.
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    try:
        return Session().get_scoped_config().get("ca_bundle") or None
    except BotoCoreError:
        # A runner with a token needs no profile. For other callers, signing reports a bad one.
        return None
