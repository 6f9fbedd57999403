"""Sealing with AES-GCM, under the keyring's data key for the org and day.

Sealed bytes are a format byte, the key's id, a nonce and the ciphertext. The org and the request's id are
associated data, so they cannot be moved to another request. Destroying a key erases what it sealed.
"""

import os
from functools import cached_property

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC

from holdgate.streams.crypto.keyring import Keyring
from holdgate.streams.log.interface import LogUnavailableError

_FORMAT = b"\x01"
_ID = slice(1, 9)
_NONCE = slice(9, 21)
_CIPHERTEXT = slice(21, None)


def key_id_in(sealed: bytes) -> bytes:
    return sealed[_ID]


class Sealer:
    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring

    async def seal(self, org: str, id: str, plain: bytes) -> bytes:
        return self.seal_under(await self._keyring.todays_key(org), org, id, plain)

    def seal_secret(self, org: str, id: str, plain: bytes) -> bytes:
        """Under a key that never expires."""
        return self.seal_under(self._keyring.lasting_key("secrets")[0], org, id, plain)

    def unseal(self, org: str, id: str, sealed: bytes) -> bytes | None:
        """None where the key is destroyed or not yet read, or the bytes belong to another request."""
        try:
            cipher = self._keyring.cipher(sealed[_ID])
            return cipher.decrypt(sealed[_NONCE], sealed[_CIPHERTEXT], f"{org}\0{id}".encode())
        except (KeyError, InvalidTag, ValueError):
            return None

    async def unseal_synced(self, org: str, id: str, sealed: bytes) -> bytes | None:
        """For bytes that another process may have sealed under a key made a moment ago.

        Raises LogUnavailableError where the key is not known yet and cannot be looked up.
        """
        if sealed and sealed[_ID] not in self._keyring.keys:
            await self._keyring.sync()
        return self.unseal(org, id, sealed)

    async def unseal_text(self, org: str, id: str, sealed: bytes) -> str | None:
        """For a note, without which a refusal must still be given."""
        try:
            plain = await self.unseal_synced(org, id, sealed)
        except LogUnavailableError:
            return None
        return None if plain is None else plain.decode()

    def digest(self, id: str, plain: bytes) -> bytes:
        """Covers the id, so that equal arguments cannot be recognised by their digests."""
        keyed = self._digester.copy()
        keyed.update(id.encode() + plain)
        return keyed.finalize()

    @cached_property
    def _digester(self) -> HMAC:
        return HMAC(self._keyring.lasting_key("digest")[1], SHA256())

    def seal_under(self, key_id: bytes, org: str, id: str, plain: bytes) -> bytes:
        nonce, cipher = os.urandom(12), self._keyring.cipher(key_id)
        return _FORMAT + key_id + nonce + cipher.encrypt(nonce, plain, f"{org}\0{id}".encode())
