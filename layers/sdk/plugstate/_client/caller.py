"""Calling a procedure: retries, and every failure as an ApiError."""

from plugstate._client.transport import Caller as Caller
from plugstate._client.transport import default_transport as default_transport
