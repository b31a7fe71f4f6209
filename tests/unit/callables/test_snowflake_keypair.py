import base64
import logging
import multiprocessing
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from cryptography.hazmat.primitives import serialization

from airflow_provider_edu.callables.snowflake_keypair import initial_keypair, rotate_keypair
from airflow_provider_edu.exceptions import ConfigurationError, LoginError, ServiceError, WarehouseError
from airflow_provider_edu.hooks import retrying
from tests.fakes.snowflake_users import ADMIN, SLOTS, User, public_der

CONN = "snowflake_key_rotator"
FIRST, SECOND = SLOTS


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "keys"


@pytest.fixture
def loader(snowflake_users, folder):
    """A user whose first key is on disk and registered, and whose login differs from its name."""
    user = snowflake_users.users["LOADER"] = User("LOADER@DISTRICT.EXAMPLE")
    snowflake_users.execute(initial_keypair("loader", folder, ds="2027-01-02")["alter_user_sql"])
    snowflake_users.events.clear()
    return user


def on_disk(folder, user="loader"):
    return public_der((folder / f"{user}.p8").read_bytes())


def assert_settled(user, folder, name="loader"):
    assert list(user.keys.values()) == [on_disk(folder, name)]
    body = "".join((folder / f"{name}.pub").read_text().splitlines()[1:-1])
    assert base64.b64decode(body) == on_disk(folder, name)
    assert {path.name: path.stat().st_mode & 0o777 for path in folder.iterdir()} == dict.fromkeys(
        [f"{name}.p8", f"{name}.pub", f".{name}.lock"], 0o600
    )


def test_the_first_key_is_private_and_never_overwritten(loader, folder):
    again = initial_keypair("loader", folder)

    assert_settled(loader, folder)
    assert folder.stat().st_mode & 0o777 == 0o700
    assert again == {
        "snowflake_user": "loader",
        "key_file_path": f"{folder}/loader.p8",
        "public_key_path": f"{folder}/loader.pub",
        "alter_user_sql": f"ALTER USER loader SET {FIRST}='{base64.b64encode(loader.keys[FIRST]).decode()}';",
    }


def test_the_new_key_logs_in_before_the_old_one_goes(snowflake_users, loader, folder, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "snowflake.connector")
    old = on_disk(folder)

    result = rotate_keypair(CONN, "loader", folder)

    assert snowflake_users.events == [
        f"LOADER sets {SECOND}",
        f"LOADER logs in with {SECOND}",
        f"LOADER unsets {FIRST}",
    ]
    assert (result["new_slot"], result["old_slot_unset"]) == (SECOND, FIRST)
    assert on_disk(folder) != old
    assert_settled(loader, folder)
    assert "login-request" in caplog.text
    assert "MARKER" not in caplog.text
    assert (folder / "loader.p8").read_text().splitlines()[9] not in caplog.text

    snowflake_users.value_column, snowflake_users.unset = "property_value", None
    assert rotate_keypair(CONN, "loader", folder)["new_slot"] == FIRST
    assert_settled(loader, folder)


def test_a_user_without_a_key_gets_one(snowflake_users, folder):
    user = snowflake_users.users["svc-dbt"] = User("SVC-DBT")

    result = rotate_keypair(CONN, "svc-dbt", folder)

    assert (result["new_slot"], result["old_slot_unset"]) == (FIRST, "")
    assert_settled(user, folder, "svc-dbt")


def test_a_key_that_cannot_log_in_replaces_nothing(loader, folder):
    old, loader.disabled = on_disk(folder), True

    with pytest.raises(LoginError, match=r"Logging in as loader with the new key.*JWT token is invalid"):
        rotate_keypair(CONN, "loader", folder)
    assert on_disk(folder) == loader.keys[FIRST] == old

    waiting, loader.disabled = loader.keys[SECOND], False
    rotate_keypair(CONN, "loader", folder)
    assert loader.keys == {SECOND: waiting}
    assert_settled(loader, folder)


def test_a_failing_server_is_given_up_on(snowflake_users, loader, folder, monkeypatch):
    monkeypatch.setattr(retrying, "TIMEOUT_SECONDS", 1)
    snowflake_users.fail(500, when="query-request", times=1000)

    with pytest.raises(WarehouseError, match="Managing the keys of loader"):
        rotate_keypair(CONN, "loader", folder)
    assert_settled(loader, folder)


def _rotate_and_die(folder, step):
    """Be killed before the given change to a file, or request to Snowflake."""
    steps = count(1)

    def watch(event, arguments):
        writing = event == "open" and str(arguments[0]).endswith(".draft") and arguments[1] is not None
        requesting = event == "http.client.send" and bytes(arguments[1][:5]) == b"POST "
        if (writing or requesting or event in ("os.rename", "os.remove")) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    rotate_keypair(CONN, "loader", folder)


def test_a_kill_at_any_step_leaves_a_working_key_and_a_retry_finishes(loader, folder):
    rotate_keypair(CONN, "loader", folder)  # So that each child has its imports done.
    seen = set()
    for step in count(1):
        old = on_disk(folder)
        child = multiprocessing.get_context("fork").Process(target=_rotate_and_die, args=(folder, step))
        child.start()
        child.join()
        if child.exitcode == 0:
            break
        assert child.exitcode == -signal.SIGKILL
        assert on_disk(folder) in loader.keys.values()
        assert all(path.stat().st_mode & 0o777 == 0o600 for path in folder.iterdir())
        seen.add((on_disk(folder) == old, len(loader.keys)))

        rotate_keypair(CONN, "loader", folder)

        assert old not in loader.keys.values()
        assert_settled(loader, folder)
    assert seen == {(True, 1), (True, 2), (False, 2), (False, 1)}


def test_two_rotations_at_once_take_turns(loader, folder):
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: rotate_keypair(CONN, "loader", folder), range(2)))

    assert {result["new_slot"] for result in results} == set(SLOTS)
    assert_settled(loader, folder)


@pytest.mark.parametrize("form", ["pem", "base64", "file"])
def test_the_rotator_may_log_in_with_a_key_in_any_form(snowflake_users, add_connection, folder, form):
    made = initial_keypair(ADMIN, folder)
    snowflake_users.execute(made["alter_user_sql"])
    pem = (folder / f"{ADMIN}.p8").read_text()
    key = {
        "pem": {"private_key_content": pem},
        "base64": {"private_key_content": base64.b64encode(pem.encode()).decode()},
        "file": {"private_key_file": made["key_file_path"]},
    }[form]
    add_connection("by_key", conn_type="snowflake", login=ADMIN, extra=snowflake_users.fields["extra"] | key)
    user = snowflake_users.users["LOADER"] = User("LOADER")

    rotate_keypair("by_key", "loader", folder / "others")

    assert f"{ADMIN} logs in with {FIRST}" in snowflake_users.events
    assert_settled(user, folder / "others")


def test_a_key_that_is_not_ours_is_never_dropped(snowflake_users, loader, folder, tmp_path):
    with pytest.raises(ConfigurationError, match=f"key in {FIRST} of loader is not the one in .*mistyped"):
        rotate_keypair(CONN, "loader", tmp_path / "mistyped")

    initial_keypair("other", tmp_path)
    loader.keys[SECOND] = on_disk(tmp_path, "other")
    with pytest.raises(ConfigurationError, match=f"key in {SECOND} of loader"):
        rotate_keypair(CONN, "loader", folder)

    loader.keys[SECOND] = loader.keys[FIRST]
    with pytest.raises(ConfigurationError, match="hold the same key"):
        rotate_keypair(CONN, "loader", folder)
    assert snowflake_users.events == []


def test_a_file_that_snowflake_does_not_know_is_never_overwritten(loader, folder):
    old = loader.keys.pop(FIRST)

    with pytest.raises(ConfigurationError, match="may belong to another account"):
        rotate_keypair(CONN, "loader", folder)
    assert on_disk(folder) == old


def test_an_encrypted_key_is_refused(snowflake_users, loader, folder):
    key = serialization.load_pem_private_key((folder / "loader.p8").read_bytes(), None)
    encryption = serialization.BestAvailableEncryption(b"passphrase")
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
    (folder / "loader.p8").write_bytes(pem)

    with pytest.raises(ConfigurationError, match="without a passphrase"):
        rotate_keypair(CONN, "loader", folder)
    assert snowflake_users.events == []


def test_an_unknown_user_or_a_wrong_password_makes_no_key(snowflake_users, add_connection, folder):
    add_connection("wrong", **snowflake_users.fields | {"password": "wrong"})

    with pytest.raises(WarehouseError, match="User 'NOBODY' does not exist"):
        rotate_keypair(CONN, "nobody", folder)
    with pytest.raises(LoginError, match=r"connection 'wrong'.*Incorrect username"):
        rotate_keypair("wrong", "nobody", folder)
    assert [path.name for path in folder.iterdir()] == [".nobody.lock"]


@pytest.mark.parametrize("name", ["../loader", "a SET PASSWORD='x'", 'a"b', "", "a\n"])
def test_a_name_stays_a_name(name, folder):
    with pytest.raises(ConfigurationError, match="can't name both"):
        initial_keypair(name, folder)
    assert not folder.exists()


def test_a_bad_folder_is_named_and_gets_no_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for blank in ("", None):
        with pytest.raises(ConfigurationError, match="empty"):
            initial_keypair("loader", blank)
    (tmp_path / "file").touch()
    with pytest.raises(ServiceError, match="file"):
        initial_keypair("loader", tmp_path / "file")
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
