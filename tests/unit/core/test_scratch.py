import os
import signal
import tempfile

from airflow_provider_edu.core.scratch import scratch_folder


def test_a_killed_task_s_folder_goes_and_a_running_one_s_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    if not (child := os.fork()):
        with scratch_folder():
            os.kill(os.getpid(), signal.SIGKILL)
    os.waitpid(child, 0)
    assert len(list(tmp_path.iterdir())) == 1

    with scratch_folder() as one, scratch_folder() as other:
        assert set(tmp_path.iterdir()) == {one, other}
    assert not list(tmp_path.iterdir())
