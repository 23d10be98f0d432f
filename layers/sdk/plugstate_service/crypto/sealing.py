"""A record's encryption: AES-256-GCM, bound to its session, id, plug and format."""

import os

from pydantic_core import to_json

from plugstate._contract.content import Content
from plugstate._contract.manifest import RecordName
from plugstate_service.rules.head import Sealed

_FORMAT = 1
_NONCE_BYTES = 12


class Cipher:
    """One session's data key, in the clear."""

    def __init__(self, session_id: str, data_key: bytes) -> None:
        # Imported here: most functions never hold a data key, and start sooner without it.
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        self._session_id = session_id
        self._aes = AESGCM(data_key)
        self._rejections = (InvalidTag, ValueError)

    def seal(self, name: RecordName, content: Content) -> Sealed:
        value = self._encrypt(content.value, name)
        others = {
            field: self._encrypt(text, _beside(name, value, field))
            for field, text in content._asdict().items()
            if text and field != "value"
        }
        return Sealed(value, others)

    def open(self, name: RecordName, sealed: Sealed) -> Content | None:
        """None if `sealed` is not what `seal` made for this record."""
        try:
            others = {
                field: self._decrypt(blob, _beside(name, sealed.value, field))
                for field, blob in sealed.others.items()
            }
            return Content(self._decrypt(sealed.value, name), **others)
        except self._rejections:
            return None

    def _encrypt(self, text: bytes, part: tuple[str, ...]) -> bytes:
        """The nonce, the ciphertext and the tag."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._aes.encrypt(nonce, text, self._associated_data(part))

    def _decrypt(self, blob: bytes, part: tuple[str, ...]) -> bytes:
        nonce, rest = blob[:_NONCE_BYTES], memoryview(blob)[_NONCE_BYTES:]
        return self._aes.decrypt(nonce, rest, self._associated_data(part))

    def _associated_data(self, part: tuple[str, ...]) -> bytes:
        return to_json((_FORMAT, self._session_id, *part))


def _beside(name: RecordName, sealed_value: bytes, field: str) -> tuple[str, ...]:
    """The manifest's digest covers only the value, so each other field is bound to its nonce."""
    return *name, field, sealed_value[:_NONCE_BYTES].hex()
