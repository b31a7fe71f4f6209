"""A Snowflake user's two public key slots."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from airflow_provider_edu.exceptions import ConfigurationError, LoginError, WarehouseError, needs_extra
from airflow_provider_edu.hooks import retrying

if TYPE_CHECKING:
    from snowflake.connector import SnowflakeConnection

SLOTS = ("RSA_PUBLIC_KEY", "RSA_PUBLIC_KEY_2")

_ROUTE = ("account", "host", "port", "proxy_host", "proxy_port", "proxy_user", "proxy_password")


def user_identifier(name: str) -> str:
    """Spell a user's name for SQL. A plain name is left unquoted, so that its case doesn't matter."""
    if not re.fullmatch(r"\w[\w$@.-]*", name, re.ASCII):
        raise ConfigurationError(
            f"{name!r} can't name both a Snowflake user and a key file. "
            "Use letters, digits and _ $ @ . -, beginning with a letter, a digit or _."
        )
    return name if re.fullmatch(r"[A-Za-z_][\w$]*", name) else f'"{name}"'


def set_key_sql(name: str, slot: str, public_key: str) -> str:
    """Return the statement that puts a public key, as base64 DER, into a slot."""
    return f"ALTER USER {user_identifier(name)} SET {slot}='{public_key}'"


class SnowflakeUser:
    """
    A user whose keys are managed from another session.

    :param session: A connection whose role may alter the user.
    :param name: The user's name.
    """

    def __init__(self, session: "SnowflakeConnection", name: str) -> None:
        self.session, self.name = session, name

    def fingerprints(self) -> dict[str, str]:
        """Return the fingerprint of the key in each slot that has one."""
        properties = self._properties()
        found = {slot: properties[f"{slot}_FP"] for slot in SLOTS}
        return {slot: value for slot, value in found.items() if value and value != "null"}

    def set_key(self, slot: str, public_key: str) -> None:
        """Put a public key, as base64 DER, into a slot."""
        self._execute(set_key_sql(self.name, slot, public_key))

    def unset_key(self, slot: str) -> None:
        """Empty a slot."""
        self._execute(f"ALTER USER {user_identifier(self.name)} UNSET {slot}")

    def log_in(self, private_key: Any) -> None:
        """Log in as the user with nothing but this key, by the route that the managing session took."""
        from snowflake.connector import connect

        route = {option: getattr(self.session, option) for option in _ROUTE}
        login_name = self._properties()["LOGIN_NAME"]
        with _reporting(LoginError, f"Logging in as {self.name} with the new key"):
            connect(user=login_name, private_key=private_key, **route).close()

    def _properties(self) -> dict[str, Any]:
        rows = self._execute(f"DESC USER {user_identifier(self.name)}")
        # Snowflake's manual and its servers name this column differently.
        return {row["property"]: row.get("property_value", row.get("value")) for row in rows}

    def _execute(self, sql: str) -> list[dict[str, Any]]:
        from snowflake.connector import DictCursor

        what = f"Managing the keys of {self.name}"
        with _reporting(WarehouseError, what), self.session.cursor(DictCursor) as cursor:
            # Without a timeout the driver would try a failing server for ever.
            cursor.execute(sql, timeout=math.ceil(retrying.TIMEOUT_SECONDS))
            return cursor.fetchall()


@contextmanager
def open_user(conn_id: str, name: str) -> Iterator[SnowflakeUser]:
    """Log in through a ``snowflake`` connection, to manage the user of this name."""
    with needs_extra("snowflake"):
        from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook

    with _reporting(LoginError, f"Logging in through connection {conn_id!r}"):
        session = SnowflakeHook(conn_id).get_conn()
    try:
        yield SnowflakeUser(session, name)
    finally:
        session.close()


@contextmanager
def _reporting(kind: type[Exception], what: str) -> Iterator[None]:
    """These statements touch no table and hold only public keys, so Snowflake's words are safe to show."""
    from snowflake.connector import Error

    try:
        yield
    except Error as error:
        raise kind(f"{what}: {error.msg}") from None
