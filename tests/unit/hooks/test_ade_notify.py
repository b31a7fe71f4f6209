import pytest

from airflow_provider_edu.exceptions import ConfigurationError, LoginError, ServiceError
from airflow_provider_edu.hooks.ade_manifest import ManifestClosedError
from airflow_provider_edu.hooks.ade_notify import AdeNotifyHook
from tests.fakes.ade_notify import source

FULL = {"fullscanned": True}


@pytest.fixture
def hook(ade):
    hook = AdeNotifyHook()
    yield hook
    hook.close()


def existing(ade, *files, **fields):
    return ade.create("sis", "scores", files, **{"format": "CSV", **fields})


def writes_to(ending):
    return lambda request: request.method != "GET" and request.path.endswith(ending)


def entries(*files):
    return [{"sourceFile": file} for file in files]


class TestConnection:
    @pytest.mark.parametrize(
        ("change", "works", "message"),
        [
            (lambda url: {"host": f"{url}/notify-api/"}, True, "accepted"),
            (lambda url: {"host": f"{url}/wrong"}, False, "base URL"),
            (lambda url: {"password": "wrong"}, False, "API key"),
            (lambda url: {"login": None}, False, "needs"),
            (lambda url: {"extra": {"test_source": "sis"}}, False, "system/entity"),
        ],
    )
    def test_it_says_what_is_wrong(self, ade, add_connection, change, works, message):
        result = AdeNotifyHook(add_connection("other", **ade.fields | change(ade.url))).test_connection()
        assert result[0] is works
        assert message in result[1]

    def test_a_tenant_that_rejects_unknown_names_is_tested_with_a_source(self, ade, hook, add_connection):
        ade.known_entities = {("sis", "scores")}
        assert "name a source" in hook.test_connection()[1]
        named = add_connection("named", **ade.fields, extra={"test_source": "sis/scores"})
        assert AdeNotifyHook(named).test_connection()[0]

    def test_a_refused_key_is_not_retried(self, ade, add_connection):
        with pytest.raises(LoginError):
            AdeNotifyHook(add_connection("bad", **ade.fields | {"password": "x"})).search_manifests(source())
        assert len(ade.requests) == 1

    def test_names_stay_text(self, ade, hook):
        manifest = hook.add_to_manifest("a", source(ade_source_entity="K/12 #1?"))
        assert ade.owners[manifest.id] == ("sis", "K/12 #1?")


class TestAddToManifest:
    @pytest.mark.parametrize("fills_defaults", [False, True])
    def test_it_joins_the_newest_open_manifest_with_the_same_parameters(self, ade, hook, fills_defaults):
        ade.fills_defaults = fills_defaults
        _, newest = existing(ade, "a"), existing(ade, "b")
        for other in ({"delim": "TAB"}, FULL, {"format": "JSON"}, {"batch": 1}, {"state": "NOTIFIED"}):
            existing(ade, "other", **other)
        assert hook.add_to_manifest("c", source()).id == newest
        assert ade.files()[:2] == [["a"], ["b", "c"]]

    def test_a_new_manifest_gets_the_parameters(self, ade, hook):
        parameters = {
            "columns": ["id"],
            "compression": "GZIP",
            "delim": "PIPE",
            "fullscanned": False,
            "skiph": 1,
        }
        manifest = hook.add_to_manifest("7.csv", source(parameters, batch_from_file_path_regex=r"(\d)"))
        assert ade.manifests[manifest.id].items() >= (parameters | {"state": "OPEN"}).items()
        assert ade.entries[manifest.id][0]["batch"] == 7

    def test_a_full_manifest_starts_another_and_no_file_is_added_twice(self, ade, hook):
        for file in "abcac":
            hook.add_to_manifest(file, source(max_files_in_manifest=2))
        assert ade.files() == [["a", "b"], ["c"]]

    def test_single_files_are_notified_at_once(self, ade, hook):
        existing(ade, "other")
        for file in "ab":
            assert hook.add_to_manifest(file, source(single_file_manifest=True)).state == "NOTIFIED"
        assert ade.files("NOTIFIED") == [["a"], ["b"]]

    def test_it_keeps_out_of_a_manifest_that_another_writer_is_about_to_fill(self, ade, hook):
        empty = existing(ade)
        assert hook.add_to_manifest("a", source()).id != empty

    @pytest.mark.parametrize("refusal", [400, 409, 500])
    def test_a_manifest_closed_by_another_writer_is_replaced(self, ade, hook, refusal):
        ade.refusal, first = refusal, existing(ade, "a")
        ade.before = lambda request: (
            request.method == "POST" and ade.manifests[first].update(state="NOTIFIED")
        )
        hook.add_to_manifest("b", source())
        assert (ade.files("NOTIFIED"), ade.files("OPEN")) == ([["a"]], [["b"]])

    def test_a_lost_reply_and_then_a_closing_add_nothing_more(self, ade, hook):
        first = existing(ade, "a")
        ade.lose_reply(when=writes_to("/entries"))
        ade.before = lambda request: len(ade.entries[first]) == 2 and ade.move("OPEN", "NOTIFIED")
        hook.add_to_manifest("b", source())
        assert ade.files() == [["a", "b"]]

    def test_another_refusal_is_an_error_and_starts_no_manifest(self, ade, hook):
        existing(ade, "a")
        ade.fail(400, when=writes_to("/entries"))
        with pytest.raises(ServiceError, match="400"):
            hook.add_to_manifest("b", source())
        assert len(ade.manifests) == 1


class TestManyFiles:
    def test_one_new_manifest_is_notified_with_each_file_s_own_batch(self, ade, hook):
        existing(ade, "other")
        given = entries("s3://b/1", "s3://b/2")
        config = source(
            batch_from_file_path_regex=r"/(\d)", path_replace="s3://b", path_replace_with="@stage"
        )
        manifest = hook.add_multiple_entries_to_manifest(given, config, batch=2**40)
        assert ade.files("NOTIFIED") == [["@stage/1", "@stage/2"]]
        assert [entry["batch"] for entry in ade.entries[manifest.id]] == [1, 2]
        assert manifest.batch == 2**40
        assert given == entries("s3://b/1", "s3://b/2")

    @pytest.mark.parametrize("fault", ["lose_reply", "drop"])
    @pytest.mark.parametrize("step", ["/manifests", "/entries", "/notify"])
    @pytest.mark.parametrize("files", ["a", "ab"])
    def test_a_break_at_any_step_announces_each_file_once(self, ade, hook, fault, step, files):
        ade.second_notify = 409
        getattr(ade, fault)(when=writes_to(step))
        hook.add_multiple_entries_to_manifest(entries(*files), source())
        assert ade.files() == ade.files("NOTIFIED") == [list(files)]

    @pytest.mark.parametrize(
        ("files", "batch"), [([], None), (["1", "x"], None), (["1"], "soon"), ([""], None)]
    )
    def test_bad_input_writes_nothing(self, ade, hook, files, batch):
        with pytest.raises(ConfigurationError):
            hook.add_multiple_entries_to_manifest(
                entries(*files), source(batch_from_file_path_regex=r"(\d)"), batch
            )
        assert ade.manifests == {}

    def test_files_are_split_by_the_limit(self, ade, hook):
        assert len(hook.add_files("abcdea", source(max_files_in_manifest=2))) == 3
        assert ade.files("OPEN") == [["a", "b"], ["c", "d"], ["e"]]


class TestFullscanned:
    def test_the_limit_does_not_split_it(self, ade, hook):
        config = source(FULL, max_files_in_manifest=1)
        hook.add_files("ab", config)
        hook.add_to_manifest("c", config)
        assert ade.files() == [["a", "b", "c"]]

    def test_an_overlapping_open_manifest_takes_no_part_of_it(self, ade, hook):
        existing(ade, "a", **FULL)
        [manifest] = hook.add_files("ab", source(FULL))
        assert manifest.files == {"a", "b"}
        assert [again.id for again in hook.add_files("ba", source(FULL))] == [manifest.id]

    def test_single_file_manifests_are_refused(self, ade, hook):
        with pytest.raises(ConfigurationError, match="single_file_manifest"):
            hook.add_files("ab", source(FULL, single_file_manifest=True))

    def test_a_closing_midway_is_an_error(self, ade, hook):
        existing(ade, "a", **FULL)
        ade.before = lambda request: request.method == "POST" and ade.move("OPEN", "NOTIFIED")
        with pytest.raises(ManifestClosedError, match="fullscanned"):
            hook.add_to_manifest("b", source(FULL))
        assert len(ade.manifests) == 1

    def test_two_parts_are_not_notified(self, ade, hook):
        for file in "ab":
            existing(ade, file, **FULL)
        with pytest.raises(ServiceError, match="erase"):
            hook.notify_manifests(source(FULL))
        assert ade.files("NOTIFIED") == []


class TestNotify:
    def test_every_open_manifest_with_files_is_notified_oldest_first(self, ade, hook):
        ids = [existing(ade, file) for file in "abcd"]
        empty = existing(ade)
        assert [manifest.id for manifest in hook.notify_manifests(source())] == ids
        assert [fields["id"] for fields in hook.search_manifests(source(), "open")] == [empty]
        assert len(hook.search_manifests(source())) == 5

    def test_another_writer_may_be_first(self, ade, hook):
        ade.second_notify, first = 400, existing(ade, "a")
        ade.before = lambda request: request.method == "POST" and ade.move("OPEN", "ARCHIVED")
        assert [manifest.state for manifest in hook.notify_manifests(source(), [first])] == ["ARCHIVED"]

    def test_a_failed_manifest_is_reported(self, ade, hook):
        with pytest.raises(ServiceError, match="FAILED"):
            hook.notify_manifests(source(), [existing(ade, "a", state="FAILED")])


def test_the_manifest_object_keeps_the_entries_that_are_there(ade, hook):
    manifest = hook.manifest(source())
    manifest.batch = 3
    manifest.add_entry("a", batch=0, content_length=10)
    manifest.add_entries(entries("a", "b", "c"))
    manifest.notify()

    again = hook.manifest(source(), manifest.id)
    assert (again.state, again.batch) == ("NOTIFIED", 3)
    assert [entry["sourceFile"] for entry in again.fetch_manifest_entries()] == ["a", "b", "c"]
    assert again.manifest_entries[0].items() >= {("batch", 0), ("contentLength", 10)}
    with pytest.raises(ManifestClosedError):
        again.add_entry("d")
