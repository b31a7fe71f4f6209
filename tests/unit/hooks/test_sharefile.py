import itertools
import logging
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from airflow.sdk._shared.secrets_masker import redact

from airflow_provider_edu.exceptions import (
    AccessDeniedError,
    AlreadyExistsError,
    ConfigurationError,
    LoginError,
    NotFoundError,
    ServiceError,
    TransientError,
)
from airflow_provider_edu.hooks.sharefile import SharefileHook
from airflow_provider_edu.hooks.support.sharefile_session import addresses
from tests.fakes.sharefile import Item, md5

DATA = random.Random(0).randbytes(10_000)


@pytest.fixture
def hook(sharefile):
    hook = SharefileHook()
    yield hook
    hook.close()


@pytest.fixture
def local(tmp_path, monkeypatch):
    """A file that takes three chunks."""
    monkeypatch.setattr("airflow_provider_edu.hooks.support.sharefile_storage.CHUNK_BYTES", 4000)
    (tmp_path / "a.csv").write_bytes(DATA)
    return tmp_path / "a.csv"


def versions(sharefile, name="a.csv"):
    return [item.data for item in sharefile.folder("Out").versions.get(name, [])]


class TestLogin:
    @pytest.mark.parametrize(
        ("host", "root"),
        [
            ("acme", None),
            ("acme.sharefile.com", "https://acme.sharefile.com/sf/v3"),
            ("https://acme.sharefile.com/", "https://acme.sharefile.com/sf/v3"),
            ("https://acme.sf-api.com/sf/v3/", "https://acme.sf-api.com/sf/v3"),
        ],
    )
    def test_each_spelling_of_the_host(self, host, root):
        assert addresses(host, None) == ("https://acme.sharefile.com/oauth/token", root)
        assert addresses(host, "https://login.invalid/t")[0] == "https://login.invalid/t"

    def test_a_subdomain_takes_its_api_root_from_the_login(self, sharefile, add_connection):
        conn_id = add_connection("new", **sharefile.fields | {"host": "acme"})
        assert SharefileHook(conn_id).base_url == "https://acme.api.invalid/sf/v3"

    def test_an_old_http_connection_works(self, sharefile, add_connection):
        extra = sharefile.fields["extra"] | {"grant_type": "password"}
        conn_id = add_connection("old", **sharefile.fields | {"conn_type": "http", "extra": extra})
        assert SharefileHook(conn_id).test_connection() == (
            True,
            "Logged in, and read the folder Shared Folders",
        )

    @pytest.mark.parametrize(
        ("change", "message"),
        [({"password": "wrong"}, "app password"), ({"extra": {}}, "no client_id, client_secret")],
    )
    def test_the_connection_test_says_what_is_wrong(self, sharefile, add_connection, change, message):
        works, said = SharefileHook(add_connection("bad", **sharefile.fields | change)).test_connection()
        assert not works
        assert message in said

    def test_a_refused_login_is_tried_once_by_all_threads(self, sharefile, add_connection):
        hook = SharefileHook(add_connection("bad", **sharefile.fields | {"password": "wrong"}))
        with pytest.raises(LoginError):
            hook.log_in()
        with ThreadPoolExecutor(4) as pool:
            attempts = [pool.submit(hook.item_info, "allshared") for _ in range(8)]
        assert all(isinstance(attempt.exception(), LoginError) for attempt in attempts)
        assert sharefile.logins() == ["password"]

    def test_an_expired_token_is_refreshed_once_with_the_newest_refresh_token(self, sharefile, hook):
        hook.log_in()
        for _ in range(2):
            sharefile.tokens.clear()
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(hook.item_info, ["allshared"] * 8))
        assert sharefile.logins() == ["password", "refresh_token", "refresh_token"]

    def test_an_expired_refresh_token_falls_back_on_the_password(self, sharefile, hook):
        hook.log_in()
        sharefile.tokens.clear()
        sharefile.refresh_tokens.clear()
        assert hook.item_info("allshared")["Id"] == sharefile.root.id
        assert sharefile.logins() == ["password", "refresh_token", "password"]

    def test_a_busy_or_dropping_server_is_tried_again(self, sharefile, hook):
        sharefile.fail(503, when="/oauth")
        sharefile.fail(429, "<html>", when="Items")
        sharefile.drop(when="Items")
        assert hook.item_info("allshared")["Id"] == sharefile.root.id

    @pytest.mark.parametrize("field", ["host", "schema", "root_folder"])
    def test_a_wrong_address_is_not_taken_for_a_missing_file(self, sharefile, add_connection, field):
        fields = sharefile.fields
        (fields["extra"] if field == "root_folder" else fields)[field] = f"{sharefile.url}/wrong"
        with pytest.raises(ConfigurationError, match="404"):
            SharefileHook(add_connection("bad", **fields)).find_item("/a.csv")

    def test_secrets_stay_off_other_hosts_and_out_of_logs(self, sharefile, hook, local, caplog):
        for name in ("httpx", "httpcore", "airflow_provider_edu"):
            caplog.set_level(logging.DEBUG, name)
        sharefile.storage.drop(when="/upload")
        sharefile.storage.fail(500, when="/download")
        hook.file_to_memory(hook.upload_file(sharefile.folder("Out").id, local))
        assert "Trying again" in caplog.text
        assert "marker" not in caplog.text
        assert [redact(token) for token in sharefile.tokens | sharefile.refresh_tokens] == ["***", "***"]
        with hook.get_conn() as client:
            assert client.get("/Items(allshared)").json()["Id"] == sharefile.root.id
            client.get(f"{sharefile.storage.url}/download")
        assert not any("Authorization" in request.headers for request in sharefile.storage.requests)


class TestItems:
    def test_a_path_stays_text(self, sharefile, hook):
        item = sharefile.put("R&D #1/50% +ü (final)'s.csv")
        assert hook.get_path_id("/R&D #1/50% +ü (final)'s.csv") == item.id
        assert hook.folder_id_from_path("/R&D #1/") == item.parent.id
        assert hook.folder_id_from_path(f"/R&D #1/{item.name}") is None
        with pytest.raises(NotFoundError, match="/Other"):
            hook.get_path_id("/Other")

    def test_paths_start_at_the_root_folder(self, sharefile, add_connection):
        item, fields = sharefile.put("State/District/a.csv"), sharefile.fields
        fields["extra"]["root_folder"] = sharefile.folder("State").id
        hook = SharefileHook(add_connection("anchored", **fields))
        assert hook.get_path_id("/District/a.csv") == item.id
        assert hook.get_path_id("/") == sharefile.folder("State").id

    def test_denial_is_not_absence(self, sharefile, hook):
        sharefile.folder("In").denied = True
        with pytest.raises(AccessDeniedError, match="You do not have permission"):
            hook.folder_id_from_path("/In")

    @pytest.mark.parametrize("link", ["odata.nextLink", "odata.nextlink", None])
    @pytest.mark.parametrize("counts_page_only", [False, True])
    def test_every_style_of_paging(self, sharefile, hook, link, counts_page_only):
        sharefile.next_link, sharefile.counts_page_only = link, counts_page_only
        sharefile.page_sizes = itertools.cycle([7, 1, 3])
        ids = [sharefile.put(f"In/{number:02}.csv").id for number in range(25)]
        assert [item["Id"] for item in hook.get_children(sharefile.folder("In").id)] == ids

    def test_a_removal_between_pages_hides_no_other_file(self, sharefile, hook):
        first, *others = [sharefile.put(f"In/{number}.csv") for number in range(6)]

        def sizes():
            yield 3
            sharefile.remove(first)
            yield from itertools.repeat(3)

        sharefile.page_sizes = sizes()
        assert [item["Id"] for item in hook.get_children(first.parent.id)] == [item.id for item in others]

    def test_a_server_that_ignores_offsets_gives_all_or_an_error(self, sharefile, hook):
        sharefile.ignores_skip = True
        for number in range(5):
            sharefile.put(f"In/{number}.csv")
        assert len(hook.get_children(sharefile.folder("In").id)) == 5
        sharefile.page_sizes = itertools.repeat(3)
        with pytest.raises(TransientError, match="pages repeat"):
            hook.get_children(sharefile.folder("In").id)

    def test_find_gives_each_file_once_in_the_shape_of_search_results(self, sharefile, hook):
        sharefile.put("State/In/Deep/a.csv", b"old")
        item = sharefile.put("State/In/Deep/a.csv", b"newer")
        sharefile.add(Item("Note", "Read me", item.parent))
        top = hook.get_path_id("/State/In")
        [found] = hook.find_files(top)
        assert found.items() >= {
            ("ItemID", item.id),
            ("FileName", "a.csv"),
            ("Size", 5),
            ("MD5", md5(b"newer")),
            ("ParentID", item.parent.id),
            ("ParentName", "Deep"),
            ("ParentSemanticPath", "/State/In/Deep"),
        }
        assert [folder["ItemID"] for folder in hook.find_folders(top)] == [item.parent.id]

    def test_a_connector_is_an_error_and_gets_no_token(self, sharefile, hook):
        with pytest.raises(ServiceError, match="Connector"):
            hook.get_children(sharefile.add(Item("SymbolicLink", "Drive", sharefile.root)).id)
        assert sharefile.storage.requests == []

    def test_access_controls_and_users(self, sharefile, hook):
        sharefile.page_sizes = itertools.repeat(1)
        grants = hook.get_access_controls(sharefile.folder("In").id)
        assert [hook.get_user(grant["Principal"]["Id"])["Id"] for grant in grants] == ["owner", "guest"]

    def test_a_folder_is_made_once(self, sharefile, hook):
        sharefile.lose_reply(when="/Folder")
        assert hook.create_folder(sharefile.root.id, "Out") == sharefile.folder("Out").id
        with pytest.raises(AlreadyExistsError):
            hook.create_folder(sharefile.root.id, sharefile.put("taken").name)

    def test_delete_spares_a_newer_version_and_survives_a_lost_reply(self, sharefile, hook):
        old = sharefile.put("Out/a.csv", b"old")
        sharefile.put("Out/a.csv", b"new")
        sharefile.lose_reply(when=lambda request: request.method == "DELETE")
        hook.delete(old.id)
        assert versions(sharefile) == [b"new"]

    def test_an_empty_id_is_refused(self, sharefile, hook):
        with pytest.raises(ConfigurationError, match="empty"):
            hook.delete("")
        assert sharefile.requests == []


class TestDownload:
    @pytest.mark.parametrize("honours_ranges", [True, False])
    def test_a_broken_download_resumes(self, sharefile, hook, tmp_path, honours_ranges):
        sharefile.storage.honours_ranges = honours_ranges
        sharefile.storage.cut_reply(times=2)
        hook.download(sharefile.put("a.csv", DATA).id, tmp_path / "a.csv")
        assert (tmp_path / "a.csv").read_bytes() == DATA
        ranges = [request.headers["Range"] for request in sharefile.storage.requests]
        assert ranges == [None, "bytes=5000-", "bytes=7500-" if honours_ranges else "bytes=5000-"]

    def test_breaks_are_forgiven_as_long_as_it_advances(self, sharefile, hook):
        sharefile.storage.cut_reply(times=10)
        assert hook.file_to_memory(sharefile.put("a.csv", DATA).id).read() == DATA

    def test_an_expired_link_is_replaced(self, sharefile, hook):
        sharefile.storage.fail(403)
        assert hook.file_to_memory(sharefile.put("a.csv", DATA).id).read() == DATA

    def test_damage_is_repaired_or_leaves_the_old_file(self, sharefile, hook, tmp_path):
        sharefile.storage.garbles = 1
        hook.download_to_disk(sharefile.put("a.csv", DATA).id, tmp_path / "a.csv")
        sharefile.storage.garbles = 99
        with pytest.raises(TransientError, match="MD5"):
            hook.download(sharefile.put("a.csv", b"newer").id, tmp_path / "a.csv")
        assert [path.read_bytes() for path in tmp_path.iterdir()] == [DATA]

    @pytest.mark.parametrize("data", [b"", b"x"])
    def test_without_a_hash(self, sharefile, hook, data):
        sharefile.tells_hashes = False
        assert hook.file_to_memory(sharefile.put("a.csv", data).id).read() == data


class TestUpload:
    @pytest.mark.parametrize("method", [None, "standard", "streamed", "threaded"])
    @pytest.mark.parametrize("size", [0, 4000, 4001, 10_000])
    def test_each_method_and_size(self, sharefile, hook, local, method, size):
        sharefile.upload_method = method
        local.write_bytes(DATA[:size])
        assert hook.upload_file(sharefile.folder("Out").id, local) == sharefile.root.find("Out/a.csv").id
        assert versions(sharefile) == [DATA[:size]]

    def test_only_a_failed_chunk_is_sent_again(self, sharefile, hook, local):
        sharefile.storage.fail(502, when=lambda request: request.query.get("index") == "1")
        hook.upload_file(sharefile.folder("Out").id, local)
        assert sorted(len(request.body) for request in sharefile.storage.requests) == [
            0,
            2000,
            4000,
            4000,
            4000,
        ]

    @pytest.mark.parametrize("method", ["standard", "streamed", "threaded"])
    def test_a_lost_last_reply_adds_no_second_version(self, sharefile, hook, local, method):
        sharefile.upload_method = method
        sharefile.storage.lose_reply(when=lambda r: method == "standard" or "filehash" in r.query)
        hook.upload_file(sharefile.folder("Out").id, local)
        assert versions(sharefile) == [DATA]

    def test_a_forgotten_upload_starts_over(self, sharefile, hook, local):
        sharefile.storage.fail(200, {"error": True, "errorCode": 605})
        hook.upload_file(sharefile.folder("Out").id, local)
        assert versions(sharefile) == [DATA]

    def test_a_damaged_upload_is_taken_back_and_repeated(self, sharefile, hook, local):
        sharefile.storage.garbles = 1
        hook.upload_file(sharefile.folder("Out").id, local)
        assert versions(sharefile) == [DATA]

    @pytest.mark.parametrize(
        ("body", "message"),
        [
            ("ERROR:Quota exceeded at http://storage.invalid/?ticket=marker", r"Quota exceeded at \(URL\)$"),
            ({"error": True, "errorMessage": "Virus found", "errorCode": 500}, "Virus found"),
            ({"error": False, "value": []}, "stored no file"),
        ],
    )
    def test_an_error_inside_http_200_is_an_error(self, sharefile, hook, local, body, message):
        sharefile.upload_method = "standard"
        sharefile.storage.fail(200, body)
        with pytest.raises(ServiceError, match=message):
            hook.upload_file(sharefile.folder("Out").id, local)

    @pytest.mark.parametrize("name", ["12:00.csv", "a.csv ", ".hidden", "a" * 257])
    def test_a_name_that_sharefile_would_change_is_refused(self, sharefile, hook, local, name):
        with local.open("rb") as stream, pytest.raises(ConfigurationError, match="can't hold"):
            hook.upload_stream(sharefile.root.id, name, stream)


class TestCopy:
    @pytest.mark.parametrize("states", [None, ["Created", "Scheduled", "Success"]])
    def test_it_returns_once_the_copy_is_there(self, sharefile, hook, states):
        sharefile.copy_states = states
        made = hook.copy_file(sharefile.put("In/a.csv", DATA).id, sharefile.folder("Out").id)
        assert sharefile.items[made].parent.name == "Out"
        assert versions(sharefile) == [DATA]

    def test_a_lost_reply_makes_no_second_copy(self, sharefile, hook):
        sharefile.lose_reply(when="/Copy")
        hook.copy_file(sharefile.put("In/a.csv", DATA).id, sharefile.folder("Out").id)
        assert versions(sharefile) == [DATA]

    def test_a_copy_that_fails_in_the_background_is_an_error(self, sharefile, hook):
        sharefile.copy_states = ["Created", "Failure"]
        with pytest.raises(ServiceError, match="ended as Failure"):
            hook.copy_file(sharefile.put("In/a.csv", DATA).id, sharefile.folder("Out").id)

    def test_an_older_file_at_the_destination_does_not_pass_for_the_copy(self, sharefile, hook):
        sharefile.put("Out/a.csv", b"old")
        sharefile.fail(200, {}, when="/Copy")
        with pytest.raises(ServiceError, match="copy is missing"):
            hook.copy_file(sharefile.put("In/a.csv", b"new").id, sharefile.folder("Out").id)
