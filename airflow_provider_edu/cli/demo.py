"""``airflow edu demo``. It runs in a process of its own, since Airflow reads its home once, at import."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from argparse import Namespace
from contextlib import redirect_stdout
from importlib import resources
from pathlib import Path
from typing import Any

# Invented, with what vendors' files bring: a byte-order mark, a title, semicolons, padding, a repeated
# header, codes with leading zeros, day-first dates, a suppressed value and empty rows.
_TITLE = "\ufeffWinter benchmark export;;;;;;\r\n\r\n"
_HEADER = "Student ID;School Code;Grade; Test Date ;Score;Level;Score\r\n"
_ROWS = [
    "000417;0010;03;14/12/2026;212;Meets;61.5\r\n",
    "000522;0010;KG;02/12/2026; 148 ;*;12\r\n",
    '001093;0025;05;15/12/2026;231;"Exceeds; retest";88.25\r\n',
    ";;;;;;\r\n",
    "001188;0025;05;03/12/2026;;Absent;\r\n",
    "002046;0031;08;16/12/2026;224;Approaching;40\r\n",
]


def demo(arguments: Namespace) -> None:
    """Run the demo in a throwaway Airflow home, with none of the user's settings or connections."""
    with tempfile.TemporaryDirectory(prefix="edu-demo-") as home:
        settings = {
            name: value for name, value in os.environ.items() if not name.lstrip("_").startswith("AIRFLOW")
        }
        settings |= {
            "AIRFLOW_HOME": home,
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW_CONN_WAREHOUSE": json.dumps({"conn_type": "duckdb", "host": f"{home}/warehouse.duckdb"}),
            "AIRFLOW_VAR_VENDOR_FOLDER": f"{home}/vendor",
        }
        log = Path(home, "demo.log")
        with log.open("w") as stream:
            child = subprocess.run([sys.executable, "-m", __name__], env=settings, stderr=stream, check=False)
        if child.returncode:
            raise SystemExit(f"{log.read_text()[-6000:]}\nThe demo failed. The end of its log is above.")


def _run(home: Path) -> None:
    # Airflow logs to standard output. That goes to the log, and the demo keeps the real one for itself.
    screen = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    print("Starting a throwaway Airflow...", file=screen)

    from airflow.dag_processing.dagbag import DagBag
    from airflow.utils.db import initdb

    from airflow_provider_edu import Table
    from airflow_provider_edu.cli.output import say, show_table
    from airflow_provider_edu.core import read

    for folder in ("dags", "vendor"):
        (home / folder).mkdir()
    example = resources.files("airflow_provider_edu.example_dags") / "example_demo.py"
    shutil.copy(str(example), home / "dags")
    initdb()

    def step(
        title: str, dag_id: str, rows: list[str] | None, expected: str, table: str | None = None
    ) -> None:
        if rows:
            (home / "vendor/benchmark.csv").write_bytes("".join([_TITLE, _HEADER, *rows]).encode())
        dag: Any = DagBag(home / "dags").dags[dag_id]
        errors = []
        dag.tasks[0].on_failure_callback = [lambda context: errors.append(context["exception"])]
        [task] = dag.test().get_task_instances()
        found = read(Table(table, "warehouse")).read_all() if table else None
        with redirect_stdout(screen):
            print()
            say(title, "bold")
            say(f"Task {task.task_id}: {task.state}")
            for error in errors:
                say(str(error).replace(f"{home}/", ""), "red")
            if found:
                show_table(found.column_names, (list(row.values()) for row in found.to_pylist()))
        if task.state != expected:
            raise SystemExit(f"The task ended as {task.state}, not {expected}")

    with redirect_stdout(screen):
        say("The vendor's file:", "bold")
        print("".join([_TITLE[1:], _HEADER, *_ROWS]).replace("\r", ""), end="")
    step("1. aql.load_file reads it with no options.", "example_load", _ROWS, "success", "scores")
    step("2. A feed loads it for one district.", "example_feed", None, "success", "benchmark")
    step("3. The next night nothing is new, so nothing changes.", "example_feed", None, "skipped")
    step(
        "4. A file that was cut short is refused, and the table stays.",
        "example_feed",
        _ROWS[:1],
        "failed",
        "benchmark",
    )


if __name__ == "__main__":
    _run(Path(os.environ["AIRFLOW_HOME"]))
