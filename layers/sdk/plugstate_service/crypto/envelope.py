"""Sessions' data keys: made, unwrapped and cached, with each failure as `state_unreadable`."""

from collections.abc import Iterator
from contextlib import contextmanager

from cachetools import TTLCache

from plugstate._contract.content import Content
from plugstate._contract.manifest import RecordName
from plugstate_service.clock import Clock
from plugstate_service.crypto.keys import KeyRefused, KeyService, NotWrappedHere
from plugstate_service.crypto.sealing import Cipher
from plugstate_service.rules import unreadable
from plugstate_service.rules.head import Sealed, TokenClaims, WrappedKey

CACHED_KEYS = 256
CACHED_KEY_SECONDS = 300


class Envelope:
    """If a key fails, the error names the `record` that the call was given."""

    def __init__(self, keys: KeyService, clock: Clock) -> None:
        self.current_key_id = keys.current_key_id
        self._keys = keys
        # Cached by run as well as by key, so that revoking a key stops the very next run.
        self._unwrapped: TTLCache[tuple[str, bytes], Cipher] = TTLCache(
            CACHED_KEYS, CACHED_KEY_SECONDS, timer=lambda: clock.now() / 1000
        )

    def generate(self, run: TokenClaims, record: RecordName) -> tuple[WrappedKey, Cipher]:
        with _faults(record):
            wrapped, data_key = self._keys.generate(run.session_id)
        cipher = self._unwrapped[run.fence, wrapped.blob] = Cipher(run.session_id, data_key)
        return wrapped, cipher

    def unwrap(self, run: TokenClaims, wrapped: WrappedKey, record: RecordName) -> Cipher:
        cipher = self._unwrapped.get((run.fence, wrapped.blob))
        if cipher is None:
            cipher = self._unwrapped[run.fence, wrapped.blob] = self._unwrap(run, wrapped, record)
        return cipher

    def open(
        self, run: TokenClaims, wrapped: WrappedKey | None, record: RecordName, sealed: Sealed
    ) -> Content:
        if wrapped is None:
            raise unreadable.altered_data_key(record)
        content = self.unwrap(run, wrapped, record).open(record, sealed)
        if content is None:
            raise unreadable.altered(record)
        return content

    def check_usable(
        self, run: TokenClaims, wrapped: WrappedKey | None, record: RecordName
    ) -> None:
        """Make the KMS call that a `set` would need, without using the cache."""
        if wrapped:
            self._unwrap(run, wrapped, record)
        else:
            self.generate(run, record)

    def rewrap(self, session_id: str, wrapped: WrappedKey) -> WrappedKey:
        with _faults(None):
            return self._keys.rewrap(session_id, wrapped)

    def signing_secret(self) -> bytes:
        with _faults(None):
            return self._keys.signing_secret()

    def _unwrap(self, run: TokenClaims, wrapped: WrappedKey, record: RecordName) -> Cipher:
        with _faults(record):
            return Cipher(run.session_id, self._keys.unwrap(run.session_id, wrapped))


@contextmanager
def _faults(record: RecordName | None) -> Iterator[None]:
    try:
        yield
    except KeyRefused as error:
        raise unreadable.key_access(record, error.key_id, error.code) from error
    except NotWrappedHere as error:
        raise unreadable.altered_data_key(record) from error
