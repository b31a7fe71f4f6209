import re

from hypothesis import given
from hypothesis import strategies as st

from airflow_provider_edu.core.temporary import dag_prefix, origin, run_key, temporary_name


@given(st.text(), st.text(), st.text(max_size=250), st.integers(-1, 10**6))
def test_a_name_is_short_plain_and_tells_its_run(dag_id, run_id, task_id, index):
    name = temporary_name(dag_id, run_id, task_id, index)
    assert re.fullmatch(r"[a-z0-9_]{1,63}", name)
    assert name.startswith(dag_prefix(dag_id))
    assert (origin(name).run, origin(name).expired) == (run_key(run_id), False)
    assert name != temporary_name(dag_id, run_id, task_id, index + 1)
    assert origin(f"{name}_backup") is None
