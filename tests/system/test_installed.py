import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_a_wheel_without_extras_runs_the_demo_outside_the_checkout(tmp_path):
    def run(*command, **settings):
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    uv = (sys.executable, "-m", "uv")
    run(*uv, "build", "--out-dir", "dist", ROOT)  # From the source archive, so that it is tested too.
    [wheel] = (tmp_path / "dist").glob("*.whl")
    run(*uv, "venv", "--python", sys.executable, "env")
    run(*uv, "pip", "install", "--python", "env", "--constraint", ROOT / "constraints.txt", wheel)

    unreachable = {"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{tmp_path}/users.db"}
    shown = run("env/bin/airflow", "edu", "demo", **unreachable)

    states = [line.rpartition(" ")[2] for line in shown.splitlines() if line.startswith("Task ")]
    assert states == ["success", "success", "skipped", "failed"]
    assert shown.count("000417") == 4
    assert "2026-12-14" in shown
    assert not (tmp_path / "users.db").exists()
    assert "airflow_provider_edu/dbt_macros/swap_schemas.sql" in zipfile.ZipFile(wheel).namelist()
