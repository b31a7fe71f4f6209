"""Key pairs for Snowflake users, kept as ``<user>.p8`` and ``<user>.pub`` in a folder."""

from typing import TYPE_CHECKING, Any

from airflow_provider_edu._flags import as_path

if TYPE_CHECKING:
    from airflow_provider_edu.core.keypairs import KeyPair


def initial_keypair(snowflake_user: str, output_dir: str, **context: Any) -> dict[str, str]:
    """
    Make a user's first key pair. A key that is already there is kept.

    :param snowflake_user: The user's name.
    :param output_dir: The folder for the files.
    :return: ``snowflake_user``, ``key_file_path``, ``public_key_path``, and the ``alter_user_sql`` that
        an administrator runs to register the key.
    """
    keys = _key_pair(snowflake_user, output_dir)
    return _describe(keys, alter_user_sql=f"{keys.create()};")


def rotate_keypair(
    key_rotator_conn_id: str, snowflake_user: str, output_dir: str, **context: Any
) -> dict[str, str]:
    """
    Give a user a new key, and drop the old one once the new one has logged in.

    ``<user>.p8`` holds a working key at every moment, and another call finishes an interrupted one.

    :param key_rotator_conn_id: A Snowflake connection whose role may alter the user.
    :param snowflake_user: The user's name.
    :param output_dir: The folder that holds the user's files.
    :return: ``snowflake_user``, ``key_file_path``, ``public_key_path``, ``new_slot`` and ``old_slot_unset``.
    """
    keys = _key_pair(snowflake_user, output_dir)
    filled, cleared = keys.rotate(key_rotator_conn_id)
    return _describe(keys, new_slot=filled, old_slot_unset=cleared)


def _key_pair(user: str, folder: str) -> "KeyPair":
    from airflow_provider_edu.core.keypairs import KeyPair

    return KeyPair(str(user), as_path(folder, "key folder's"))


def _describe(keys: "KeyPair", **more: str) -> dict[str, str]:
    paths = {"key_file_path": str(keys.private), "public_key_path": str(keys.public)}
    return {"snowflake_user": keys.user, **paths, **more}
