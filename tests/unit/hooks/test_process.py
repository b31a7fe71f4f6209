import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.hooks import process
from airflow_provider_edu.hooks.process import ProcessStoppedError, run_process, stop_processes

WAITS_FOR_INTERRUPT = """
import os, time
try:
    print(os.getpid())
    time.sleep(600)
except KeyboardInterrupt:
    open("interrupted", "w")
"""

IGNORES_INTERRUPT = """
import os, signal, subprocess, time
signal.signal(signal.SIGINT, signal.SIG_IGN)
print(os.getpid(), subprocess.Popen(["sleep", "600"]).pid)
time.sleep(600)
"""


def python(code, *arguments):
    return [sys.executable, "-S", "-c", code, *arguments]


def wait_until_gone(pids):
    for pid in pids:
        for _ in range(600):
            try:
                if psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE:
                    break
            except psutil.NoSuchProcess:
                break
            time.sleep(0.05)
        else:
            pytest.fail(f"Process {pid} is still running")


def test_arguments_stay_text_and_variables_are_added(monkeypatch, tmp_path):
    monkeypatch.setenv("OLD", "yes")
    code = "import os, sys; print(sys.argv[1], *map(os.getenv, ['OLD', 'YEAR']), os.getcwd()); sys.exit(3)"
    lines = []

    status = run_process(python(code, "$HOME; *"), cwd=tmp_path, env={"YEAR": 2027}, on_line=lines.append)

    assert (status, lines) == (3, [f"$HOME; * yes 2027 {tmp_path}"])


def test_both_streams_reach_the_log_whatever_their_bytes(caplog):
    caplog.set_level("INFO")
    run_process(python(r"import os; os.write(1, b'100%s \xff\n'); os.write(2, b'x' * 70_000)"))
    assert caplog.messages == ["100%s \ufffd", "x" * 65_536, "x" * 4_464]


def test_a_missing_program_or_folder_is_named(tmp_path):
    with pytest.raises(ConfigurationError, match="dbt is not an executable"):
        run_process([tmp_path / "dbt"])
    with pytest.raises(ConfigurationError, match="no such folder"):
        run_process(python(""), cwd=tmp_path / "gone")


def test_a_script_that_cannot_start_says_why(tmp_path):
    (tmp_path / "script").write_text("print(1)")
    (tmp_path / "script").chmod(0o700)
    lines = []
    assert run_process(["./script"], cwd=tmp_path, on_line=lines.append) == 126
    assert "#! line" in lines[0]


def test_a_stopped_program_is_interrupted_and_never_counts_as_done(tmp_path):
    with pytest.raises(ProcessStoppedError):
        run_process(python(WAITS_FOR_INTERRUPT), cwd=tmp_path, on_line=lambda line: stop_processes())
    assert (tmp_path / "interrupted").exists()


def test_after_a_timeout_and_the_grace_period_no_child_remains(monkeypatch):
    monkeypatch.setattr(process, "GRACE_SECONDS", 0.2)
    pids = []

    def time_out(line):
        pids.extend(line.split())
        raise TimeoutError

    with pytest.raises(TimeoutError):
        run_process(python(IGNORES_INTERRUPT), on_line=time_out)
    assert len(pids) == 2
    wait_until_gone(pids)


def test_a_background_child_does_not_hold_the_task():
    pids = []
    code = "import subprocess; print(subprocess.Popen(['sleep', '600']).pid)"
    assert run_process(python(code), on_line=pids.append) == 0
    wait_until_gone(pids)


def test_a_worker_that_is_killed_outright_still_interrupts_its_program(tmp_path):
    code = (
        "import sys; from airflow_provider_edu.hooks.process import run_process;"
        "run_process(sys.argv[1:], on_line=print)"
    )
    command = [sys.executable, "-u", "-c", code, *python(WAITS_FOR_INTERRUPT)]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as worker:
        pid = int(worker.stdout.readline())
        os.kill(worker.pid, signal.SIGKILL)

    wait_until_gone([pid])
    assert (tmp_path / "interrupted").exists()
