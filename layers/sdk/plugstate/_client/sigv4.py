"""Signing calls to the IAM routes with the caller's AWS credentials.

botocore is imported where it is used: it takes longer to import than a local command takes to run.
"""

import os
import re
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from plugstate._client.transport import is_loopback
from plugstate.errors import PlugstateError

if TYPE_CHECKING:
    from botocore.credentials import Credentials

_REGION_IN_HOST = re.compile(r"\.execute-api\.([a-z0-9-]+)\.")
_LOCAL_REGION = "us-east-1"
_DUMMY_SIGNATURE = (
    f"AWS4-HMAC-SHA256 Credential=local/19700101/{_LOCAL_REGION}/execute-api/aws4_request, "
    "SignedHeaders=host, Signature=0"
)


class Signer:
    """A loopback URL is a local stack: it gets a dummy signature and no credential lookup."""

    def __init__(self, url: str, *, region: str | None, credentials: "Credentials | None") -> None:
        self._url = url
        self._region = region
        self._credentials = credentials

    def __call__(self, url: str, body: bytes) -> dict[str, str]:
        if is_loopback(self._url) and not self._credentials:
            return {"Authorization": _DUMMY_SIGNATURE}

        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import BotoCoreError, ClientError, MissingDependencyException

        request = AWSRequest("POST", url, data=body)
        try:
            credentials, region = self._identity
            SigV4Auth(credentials.get_frozen_credentials(), "execute-api", region).add_auth(request)
        except MissingDependencyException as error:
            raise PlugstateError(
                "Install botocore[crt] in plugstate's environment: a profile made by `aws login` "
                f"needs it. Nothing was sent to {self._url}."
            ) from error
        # botocore raises a bare RuntimeError when refreshed credentials are still expired.
        except (BotoCoreError, ClientError, RuntimeError) as error:
            raise PlugstateError(
                f"Cannot sign the call to {self._url}: {error} Set up AWS credentials and a region "
                "as for the AWS CLI."
            ) from error
        return dict(request.headers.items())

    @cached_property
    def _identity(self) -> "tuple[Credentials, str]":
        from botocore.exceptions import NoCredentialsError, NoRegionError
        from botocore.session import Session

        if is_loopback(self._url) and self._credentials:
            return self._credentials, self._region or _LOCAL_REGION
        session = Session()
        in_host = _REGION_IN_HOST.search(urlsplit(self._url).hostname or "")
        region = (
            self._region
            or (in_host and in_host[1])
            or os.environ.get("AWS_REGION")  # The AWS CLI reads it first, and botocore not at all.
            or session.get_config_variable("region")
        )
        if not region:
            raise NoRegionError
        credentials = self._credentials or session.get_credentials()
        if not credentials:
            raise NoCredentialsError
        return credentials, region
