"""AWS clients, and which of their failures are worth a retry."""

from collections.abc import Iterator
from contextlib import contextmanager

from botocore.config import Config
from botocore.exceptions import ClientError, ConnectionError, HTTPClientError

from plugstate_service.rules.refusals import unavailable

# botocore's 60 s defaults outlast API Gateway's 30 s. Requests are built from checked input, so
# botocore need not check them again.
CLIENT_CONFIG = Config(
    connect_timeout=1,
    read_timeout=3,
    retries={"mode": "standard", "total_max_attempts": 2},
    parameter_validation=False,
    tcp_keepalive=True,
)

_TRANSIENT = {
    "DependencyTimeoutException",
    "InternalServerError",
    "KMSInternalException",
    "KeyUnavailableException",
    "LimitExceededException",
    "ProvisionedThroughputExceededException",
    "RequestLimitExceeded",
    "ServiceUnavailable",
    "ThrottlingException",
    "TransactionInProgressException",
}


def error_code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


@contextmanager
def transient_faults(service: str) -> Iterator[None]:
    """Turn throttling, timeouts and the service's own faults into `unavailable`."""
    try:
        yield
    except ClientError as error:
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        if error_code(error) in _TRANSIENT or status >= 500:
            raise unavailable(f"{service} answered {error_code(error)}") from error
        raise
    except (ConnectionError, HTTPClientError) as error:
        raise unavailable(f"{service} did not answer in time") from error
