"""What ``make ui`` runs, as its user meets it."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.fakes.deployment import Client
from tests.offline import free_port


@pytest.fixture
def ui(tmp_path):
    """The command's process and its port."""
    command = [sys.executable, "-m", "tests.ui", "--port", str(port := free_port())]
    options = {"cwd": Path(__file__).parents[2], "env": os.environ | {"TMPDIR": str(tmp_path)}}
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process, port
        finally:
            with suppress(psutil.NoSuchProcess):
                process.terminate()


def test_it_runs_an_example_and_leaves_nothing_behind(ui, tmp_path):
    process, port = ui
    greeting = next(line for line in process.stdout if line.startswith("Airflow is at"))
    airflow = Client(port, *re.search(r"as (\S+) with the password (\S+)", greeting).groups())
    assert airflow.url in greeting

    airflow.wait_for(lambda: airflow.api("GET", "dags/example_load_file"), "the example")
    airflow.trigger("example_load_file").wait()
    assert airflow.api("GET", "importErrors")["import_errors"] == []
    family = process.children(recursive=True)
    assert len(list(tmp_path.glob("edu-ui-*"))) == 1

    process.send_signal(signal.SIGINT)

    assert process.wait(60) == 0
    assert psutil.wait_procs(family, 10)[1] == []
    assert list(tmp_path.glob("edu-ui-*")) == []
