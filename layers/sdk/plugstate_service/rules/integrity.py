"""Checking what was read against the manifest, which has a digest of each record."""

from base64 import urlsafe_b64encode

from plugstate._contract.manifest import Manifest, RecordName
from plugstate.errors import ApiError
from plugstate_service.rules import unreadable
from plugstate_service.rules.head import Sealed

_DIGEST_BYTES = 9


def digest(sealed: Sealed) -> str:
    """72 bits of the GCM tag, which is a keyed digest of the ciphertext that decryption checks."""
    return urlsafe_b64encode(sealed.value[-_DIGEST_BYTES:]).decode()


def mismatch(manifest: Manifest, name: RecordName, sealed: Sealed | None) -> ApiError | None:
    row = manifest.entries.get(name)
    if sealed is None:
        return unreadable.missing(name) if row else None
    return None if row and row.digest == digest(sealed) else unreadable.altered(name)
