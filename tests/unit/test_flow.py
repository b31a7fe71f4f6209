import functools
import os
from pathlib import Path

import pytest
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, TaskGroup

from airflow_provider_edu.example_dags import __file__ as examples
from airflow_provider_edu.flow import FlowItem, PythonItem, in_tempdir


def one():
    return 1


def edges(dag):
    assert all(
        t.task_id in dag.get_task(up).downstream_task_ids for t in dag.tasks for up in t.upstream_task_ids
    )
    assert all(t.downstream_task_ids <= set(dag.task_ids) for t in dag.tasks)
    return {task.task_id: task.upstream_task_ids for task in dag.tasks}


def test_example_runs(run_dag):
    run = run_dag(Path(examples).with_name("example_flow.py"))
    assert run.xcom("write_roster") == len("example_flow\n0255001\n0255002")
    assert run.dag.get_task("schools").retries == 2


def test_results_constants_and_context_reach_the_function(run_tasks):
    run = run_tasks(
        """
        def text():
            return "{{ 7 * 7 }}"

        def echo(context, **kwargs):
            return {"task": context["ti"].task_id, **kwargs}

        async def later():
            return "awaited"

        first = PythonItem(text)
        second = PythonItem(later)()
        PythonItem(echo, a=first, b=second, c=[second.output, {"d": first}], e="{{ ds }}", g="255901")

        @task_group
        def each(number):
            PythonItem(lambda value: value * 2, value=number)(task_id="double")

        each.expand(number=[1, 2])
        """,
        dag="render_template_as_native_obj=True",
    )
    assert run.xcom("echo") == {
        "task": "echo",
        "a": "{{ 7 * 7 }}",
        "b": "awaited",
        "c": ["awaited", {"d": "{{ 7 * 7 }}"}],
        "e": "{{ ds }}",
        "g": "255901",
    }
    assert run.xcom("each.double", map_index=1) == 4


def test_ids_default_to_the_name_and_stay_unique():
    with DAG("d") as dag:
        PythonItem(one)(task_id="named")
        first = PythonItem(one)()
        PythonItem(functools.partial(one), first)
        PythonItem(lambda: 1, [first, dag.get_task("named")])
        with TaskGroup("group"):
            inside = PythonItem(one)
        inside(retries=4)
    assert edges(dag) == {
        "named": set(),
        "one": set(),
        "one__1": {"one"},
        "lambda": {"one", "named"},
        "group.one": set(),
    }
    assert dag.get_task("group.one").retries == 4


def test_an_item_may_be_called_after_it_is_used_and_more_than_once():
    with DAG("d") as dag:
        item = PythonItem(one, PythonItem(one)(task_id="start"))
        user = PythonItem(dict, value=item)()
        item(task_id="renamed")
        item(task_id="again")
    assert edges(dag) == {"start": set(), "renamed": {"start"}, "again": {"start"}, "dict": {"renamed"}}
    assert user.op_kwargs["value"].operator is dag.get_task("renamed")


def test_items_work_outside_a_dag_block():
    dag = DAG("d")
    PythonItem(dict, value=PythonItem(one))(dag=dag)
    assert edges(dag) == {"one": set(), "dict": {"one"}}


def test_flow_item_is_a_base_for_other_operators():
    class BashItem(FlowItem):
        operator_class = BashOperator

    with DAG("d") as dag:
        BashItem(bash_command="true", env={"N": PythonItem(one)})(retries=1)
    assert edges(dag) == {"one": set(), "bash": {"one"}}


def test_in_tempdir_restores_the_directory_even_after_an_error():
    seen, before = [], os.getcwd()

    @in_tempdir
    def work():
        seen.extend([Path.cwd(), os.listdir()])
        raise KeyError

    with pytest.raises(KeyError):
        work()
    assert (os.getcwd(), seen[0].exists(), seen[1]) == (before, False, [])
