from pathlib import Path

import pytest

from airflow_provider_edu import example_dags
from tests.fakes.ade_notify import source

EXAMPLE = Path(example_dags.__file__).with_name("example_ade_notify.py")
HEADER = """
from datetime import timedelta
from airflow.sdk import DAG, task
from airflow_provider_edu.operators.ade_notify import AdeAddFilesOperator, AdeNotifyOperator
RETRY = {"retries": 1, "retry_delay": timedelta(0)}
"""


def test_the_example_waits_in_the_triggerer_and_shows_no_secret(deployment, sharefile, s3, ade):
    def load_after_two_looks(request):
        looks.extend(id_ for id_, manifest in ade.manifests.items() if manifest["state"] == "NOTIFIED")
        if len(looks) == 2:
            ade.move("NOTIFIED", "ARCHIVED")

    looks, ade.before = [], load_after_two_looks
    for day in (1, 2):
        sharefile.put(f"District/Scores/2027-01-0{day}.csv", "id\n007\n")
    for service in (sharefile, s3, ade):
        deployment.add_connection(service.conn_id, **service.fields)
    deployment.start("triggerer")
    [dag_id] = deployment.add_dag(EXAMPLE)
    run = deployment.trigger(dag_id).wait()
    assert "DEFERRED" in run.log("loaded")
    assert "marker" not in run.everything_shown()
    assert ade.files("ARCHIVED") == [[s3.url(f"scores/2027-01-0{day}.csv") for day in (1, 2)]]
    [manifest_id] = run.xcoms("notify")["return_value"]
    assert [entry["batch"] for entry in ade.entries[manifest_id]] == [20270101, 20270102]


def test_a_retried_task_resumes_manifests_that_are_closed_by_then(run_dag, ade):
    def second_write(request):
        return request.path.endswith("/entries") and b'"b"' in request.body

    ade.fail(400, when=second_write)
    run = run_dag(f"""{HEADER}
with DAG("ade_retry", default_args=RETRY):
    AdeAddFilesOperator(task_id="add", source={source(single_file_manifest=True)}, files=["a", "b"])
""")
    assert run.dag_run.get_task_instance("add").try_number == 2
    assert ade.files("NOTIFIED") == [["a"], ["b"]]
    assert run.xcom("add") == list(ade.manifests)


@pytest.mark.parametrize(
    "call",
    [
        f"add_multiple_entries_to_manifest([{{'sourceFile': 'a'}}], {source()})",
        f"add_to_manifest('a', {source(single_file_manifest=True)})",
    ],
    ids=["many", "single"],
)
def test_a_task_that_fails_after_notifying_does_not_announce_again(run_dag, ade, call):
    run = run_dag(f"""{HEADER}
with DAG("ade_hook_retry", default_args=RETRY):
    @task
    def announce(ti):
        from airflow_provider_edu.hooks.ade_notify import AdeNotifyHook
        AdeNotifyHook().{call}
        assert ti.try_number == 2
    announce()
""")
    assert run.state == "success"
    assert ade.files() == ade.files("NOTIFIED") == [["a"]]


def test_mapped_tasks_native_templates_and_an_empty_result(run_dag, ade):
    other = ade.create("sis", "00", ["someone else's"], format="CSV")
    run = run_dag(f"""{HEADER}
SOURCE = {source(ade_source_entity="{{ params.entity }}")}
with DAG("ade_mapped", render_template_as_native_obj=True, params={{"entity": "00", "batch": 7}}):
    adding = AdeAddFilesOperator.partial(task_id="add", source=SOURCE, batch="{{{{ params.batch }}}}")
    add = adding.expand(files=["a", "b"])
    AdeNotifyOperator(task_id="notify", source=SOURCE, manifest_ids=add.output)
    none = AdeAddFilesOperator(task_id="none", source=SOURCE, files=[])
    AdeNotifyOperator(task_id="nothing", source=SOURCE, manifest_ids=none.output, trigger_rule="all_done")
""")
    assert run.task_states == {
        **dict.fromkeys(["add[0]", "add[1]", "notify"], "success"),
        **dict.fromkeys(["none", "nothing"], "skipped"),
    }
    assert sorted(ade.files("NOTIFIED")) == [["a"], ["b"]]
    assert {(ade.owners[id_][1], ade.manifests[id_]["batch"]) for id_ in run.xcom("notify")} == {("00", 7)}
    assert ade.manifests[other]["state"] == "OPEN"


def test_a_file_is_announced_with_its_bucket_and_clutter_is_not(run_dag, ade, s3):
    run_dag(f"""{HEADER}
from airflow_provider_edu import File
with DAG("ade_bucket"):
    files = [File(f"s3:///{{name}}", {s3.conn_id!r}) for name in ("a.csv", ".DS_Store")]
    AdeAddFilesOperator(task_id="add", source={source()}, files=files)
""")
    assert ade.files("OPEN") == [[s3.url("a.csv")]]
