"""The provider under a real scheduler, API server and triggerer, with two Celery workers."""

from tests.fakes.deployment import WORKERS


def test_workers_have_their_own_scratch_folders_and_nothing_listens_beyond_loopback(deployment):
    deployment.start("dag-processor", "scheduler", "triggerer")
    [dag_id] = deployment.add_dag(f"""
        import tempfile
        from airflow.sdk import DAG, task

        with DAG("scratch_folders"):
            for worker in {WORKERS}:
                @task(task_id=worker, queue=worker)
                def scratch(name):
                    print("Looking for the scratch folder")
                    return tempfile.gettempdir()

                scratch("{{{{ dag.dag_id }}}}")
    """)

    run = deployment.trigger(dag_id).wait()

    for worker in WORKERS:
        assert run.xcoms(worker) == {"return_value": str(deployment.scratch(worker))}
        assert run.rendered_fields(worker)["op_args"] == [dag_id]
        assert "Looking for the scratch folder" in run.log(worker)
    assert deployment.listening_on() == {"127.0.0.1"}
