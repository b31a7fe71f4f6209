"""
Makes and rotates the key pair of a Snowflake user.

A rotation keeps its progress in two files beside the key, so that another attempt can finish it:
``<user>.p8.new`` is the next private key until it has logged in, and ``<user>.pub.old`` is the last
public key until Snowflake has dropped it.
"""

import base64
import fcntl
import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes, PublicKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.hooks.disk import disk_errors
from airflow_provider_edu.hooks.support.snowflake_user import (
    SLOTS,
    SnowflakeUser,
    open_user,
    set_key_sql,
    user_identifier,
)

log = logging.getLogger(__name__)

KEY_BITS = 2048


class KeyPair:
    """
    The key files of one Snowflake user.

    :param user: The user's name, which also names the files.
    :param folder: Where the files are.
    """

    def __init__(self, user: str, folder: str | os.PathLike[str]) -> None:
        user_identifier(user)
        self.user, self.folder = user, Path(folder).expanduser().absolute()
        self.private, self.public = self.folder / f"{user}.p8", self.folder / f"{user}.pub"
        self._new, self._old = self.folder / f"{user}.p8.new", self.folder / f"{user}.pub.old"

    def create(self) -> str:
        """Make the files, keeping a key that is already there. Return the statement that registers it."""
        with self._locked():
            if not self.private.exists():
                self._write(self.private, _generate())
            key = _load(self.private).public_key()
            self._write(self.public, _pem(key))
        return set_key_sql(self.user, SLOTS[0], _base64(_der(key)))

    def rotate(self, conn_id: str) -> tuple[str, str]:
        """Replace the key here and in Snowflake. Return the slot filled, and the slot cleared or ``""``."""
        with self._locked(), open_user(conn_id, self.user) as user:
            new_key_is_in = self._old.exists() and self.private.exists() and not self._new.exists()
            if not new_key_is_in:
                self._bring_in_new_key(user)
            return self._retire_old_key(user)

    def _bring_in_new_key(self, user: SnowflakeUser) -> None:
        slots = user.fingerprints()
        self._check_ownership(slots)
        if not self._new.exists():
            self._write(self._new, _generate())
        key = _load(self._new)
        if _fingerprint(key.public_key()) not in slots.values():
            free = next(slot for slot in SLOTS if slot not in slots)
            user.set_key(free, _base64(_der(key.public_key())))
        user.log_in(key)
        log.info("The new key of %s logs in", self.user)
        if self.private.exists():
            self._write(self._old, _pem(_load(self.private).public_key()))
        self._rename(self._new, self.private)

    def _retire_old_key(self, user: SnowflakeUser) -> tuple[str, str]:
        key = _load(self.private).public_key()
        self._write(self.public, _pem(key))
        slots = {fingerprint: slot for slot, fingerprint in user.fingerprints().items()}
        if _fingerprint(key) not in slots:
            raise self._not_registered()
        cleared = ""
        if self._old.exists():
            old = _fingerprint(serialization.load_pem_public_key(self._old.read_bytes()))
            if old != _fingerprint(key) and (cleared := slots.get(old, "")):
                user.unset_key(cleared)
                log.info("Cleared %s of %s", cleared, self.user)
            self._old.unlink()
        return slots[_fingerprint(key)], cleared

    def _check_ownership(self, slots: dict[str, str]) -> None:
        """Refuse to drop a key that others may log in with, or to overwrite one that serves elsewhere."""
        current, new = (
            _fingerprint(_load(path).public_key()) if path.exists() else None
            for path in (self.private, self._new)
        )
        if unknown := [slot for slot, fingerprint in slots.items() if fingerprint not in (current, new)]:
            raise ConfigurationError(
                f"The key in {unknown[0]} of {self.user} is not the one in {self.private}, and something "
                "else may log in with it. Put its private key in that file, or unset the slot."
            )
        if current and current not in slots.values():
            raise self._not_registered()
        if list(slots.values()) == [current, current]:
            raise ConfigurationError(f"Both slots of {self.user} hold the same key. Unset {SLOTS[1]}.")

    def _not_registered(self) -> ConfigurationError:
        return ConfigurationError(
            f"{self.user} doesn't have the key in {self.private}, which may belong to another account. "
            "Register it with the statement that initial_keypair returns, or move the file away."
        )

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with ExitStack() as held:
            with disk_errors(self.folder):
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                lock = held.enter_context(open(self.folder / f".{self.user}.lock", "ab", opener=_privately))
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _write(self, path: Path, content: bytes) -> None:
        draft = self.folder / f".{self.user}.draft"
        with disk_errors(path), open(draft, "wb", opener=_privately) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        self._rename(draft, path)

    def _rename(self, source: Path, target: Path) -> None:
        # Snowflake acts on what comes next, so this must outlast a power cut.
        source.replace(target)
        folder = os.open(self.folder, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _generate() -> bytes:
    key = rsa.generate_private_key(public_exponent=65537, key_size=KEY_BITS)
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def _load(path: Path) -> PrivateKeyTypes:
    try:
        with disk_errors(path):
            return serialization.load_pem_private_key(path.read_bytes(), password=None)
    except (TypeError, ValueError):
        raise ConfigurationError(
            f"{path} is not a PEM private key without a passphrase. Decrypt it, or move it away."
        ) from None


def _pem(key: PublicKeyTypes) -> bytes:
    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)


def _der(key: PublicKeyTypes) -> bytes:
    return key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _fingerprint(key: PublicKeyTypes) -> str:
    return f"SHA256:{_base64(hashlib.sha256(_der(key)).digest())}"
