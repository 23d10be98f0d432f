"""The `KeyService` on KMS."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from botocore.exceptions import ClientError

from plugstate_service.aws import error_code, transient_faults
from plugstate_service.crypto.keys import (
    SIGNING_MESSAGE,
    KeyRefused,
    NotWrappedHere,
    encryption_context,
)
from plugstate_service.rules.head import WrappedKey

if TYPE_CHECKING:
    from types_boto3_kms import KMSClient

_KEY_ACCESS = {
    "AccessDeniedException",
    "DisabledException",
    "IncorrectKeyException",
    "InvalidKeyUsageException",
    "KMSInvalidStateException",
    "NotFoundException",
}


class Kms:
    def __init__(self, client: KMSClient, *, envelope_key_arn: str, token_key_arn: str) -> None:
        self.current_key_id = _key_id(envelope_key_arn)
        self._client = client
        self._envelope_key_arn = envelope_key_arn
        self._token_key_arn = token_key_arn

    def generate(self, session_id: str) -> tuple[WrappedKey, bytes]:
        with _faults(self.current_key_id):
            reply = self._client.generate_data_key(
                KeyId=self._envelope_key_arn,
                KeySpec="AES_256",
                EncryptionContext=encryption_context(session_id),
            )
        return WrappedKey(_key_id(reply["KeyId"]), reply["CiphertextBlob"]), reply["Plaintext"]

    def unwrap(self, session_id: str, wrapped: WrappedKey) -> bytes:
        # The blob names its key, and the function's role limits which keys that may be.
        with _faults(wrapped.key_id):
            return self._client.decrypt(
                CiphertextBlob=wrapped.blob, EncryptionContext=encryption_context(session_id)
            )["Plaintext"]

    def rewrap(self, session_id: str, wrapped: WrappedKey) -> WrappedKey:
        """The data key is never in the clear outside KMS."""
        with _faults(f"{wrapped.key_id} or {self.current_key_id}"):
            reply = self._client.re_encrypt(
                CiphertextBlob=wrapped.blob,
                SourceEncryptionContext=encryption_context(session_id),
                DestinationKeyId=self._envelope_key_arn,
                DestinationEncryptionContext=encryption_context(session_id),
            )
        return WrappedKey(_key_id(reply["KeyId"]), reply["CiphertextBlob"])

    def signing_secret(self) -> bytes:
        with _faults(_key_id(self._token_key_arn)):
            return self._client.generate_mac(
                KeyId=self._token_key_arn, MacAlgorithm="HMAC_SHA_256", Message=SIGNING_MESSAGE
            )["Mac"]


def _key_id(arn: str) -> str:
    return arn.rpartition("/")[2]


@contextmanager
def _faults(key_id: str) -> Iterator[None]:
    try:
        with transient_faults("KMS"):
            yield
    except ClientError as error:
        code = error_code(error)
        if code in _KEY_ACCESS:
            raise KeyRefused(key_id, code) from error
        if code == "InvalidCiphertextException":
            raise NotWrappedHere from error
        raise
