def test_variables_are_updated_and_checked_from_tasks(run_dag):
    run = run_dag(
        """
        from airflow.providers.standard.operators.python import PythonOperator
        from airflow.sdk import DAG, chain
        from airflow_provider_edu.callables.variable import check_variable, update_variable

        def call(task_id, function, **more):
            return PythonOperator(task_id=task_id, python_callable=function, op_kwargs={"var": "n", **more})

        with DAG("variables", params={"force": False}):
            chain(
                call("from_nothing", update_variable, value=lambda n: int(n) + 1),
                call("is_one", check_variable, condition=lambda n: n == "1"),
                call("to_zero", update_variable, value=0),
                call("forced", check_variable, condition=int, force=True),
                call("not_forced", check_variable, condition=int, force="{{ params.force }}"),
            )
        """
    )
    assert run.task_states.pop("not_forced") == "skipped"
    assert list(run.task_states.values()).count("success") == 4
