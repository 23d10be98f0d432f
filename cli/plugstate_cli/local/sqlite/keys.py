"""The `KeyService` on the keys in the database.

A wrapped key is laid out as moto's KMS lays it out, so that `dev --aws-port` opens it too: the
envelope key's id, a nonce, AES-GCM's tag, and the ciphertext.
"""

import hmac
import os
import struct

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from plugstate_cli.local.database import ENVELOPE_KEY, TOKEN_KEY, Database
from plugstate_service.crypto.keys import (
    SIGNING_MESSAGE,
    KeyRefused,
    NotWrappedHere,
    encryption_context,
)
from plugstate_service.rules.head import WrappedKey

_WRAPPED = struct.Struct("36s12s16s32s")


class SqliteKeys:
    def __init__(self, database: Database) -> None:
        self._database = database
        ids = {key.name: key.id for key in database.stored_keys()}
        self._token_key_id = ids[TOKEN_KEY]
        self.current_key_id = ids[ENVELOPE_KEY]

    def generate(self, session_id: str) -> tuple[WrappedKey, bytes]:
        data_key = AESGCM.generate_key(256)
        return self._wrap(session_id, data_key), data_key

    def unwrap(self, session_id: str, wrapped: WrappedKey) -> bytes:
        try:
            key_id, nonce, tag, ciphertext = _WRAPPED.unpack(wrapped.blob)
            cipher = AESGCM(self._material(key_id.decode()))
            return cipher.decrypt(nonce, ciphertext + tag, _context(session_id))
        except (struct.error, UnicodeDecodeError, InvalidTag):
            raise NotWrappedHere from None

    def rewrap(self, session_id: str, wrapped: WrappedKey) -> WrappedKey:
        return self._wrap(session_id, self.unwrap(session_id, wrapped))

    def signing_secret(self) -> bytes:
        return hmac.digest(self._material(self._token_key_id), SIGNING_MESSAGE, "sha256")

    def _wrap(self, session_id: str, data_key: bytes) -> WrappedKey:
        key_id, nonce = self.current_key_id, os.urandom(12)
        sealed = AESGCM(self._material(key_id)).encrypt(nonce, data_key, _context(session_id))
        ciphertext, tag = sealed[: len(data_key)], sealed[len(data_key) :]
        return WrappedKey(key_id, _WRAPPED.pack(key_id.encode(), nonce, tag, ciphertext))

    def _material(self, key_id: str) -> bytes:
        key = next((key for key in self._database.stored_keys() if key.id == key_id), None)
        if key is None or not key.enabled:
            raise KeyRefused(key_id, "DisabledException" if key else "NotFoundException")
        return key.material


def _context(session_id: str) -> bytes:
    pairs = sorted(encryption_context(session_id).items())
    return "".join(name + value for name, value in pairs).encode()
