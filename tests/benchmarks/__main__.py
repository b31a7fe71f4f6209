"""Times this provider beside its peers: fresh processes, interleaved, medians, outputs compared."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from tests.offline import OFFLINE

ROOT = Path(__file__).parents[2]


def run(contender, folder):
    python = sys.executable if contender.has_airflow else ROOT / ".venv-peers/bin/python"
    request = json.dumps([contender.function, contender.arguments, contender.has_airflow])
    command = [python, "-m", "tests.benchmarks.measure", request]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{contender.label} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
    return json.loads(
        next(line for line in reversed(done.stdout.splitlines()) if line.startswith('{"seconds"'))
    )


def compare(job, contenders, rounds, folder):
    """Return each contender's medians, once all have given the same output."""
    runs, outputs = {contender.label: [] for contender in contenders}, {}
    for number in range(rounds):
        # Each leaves the machine in its own state, so they take turns in both directions.
        for contender in contenders[:: -1 if number % 2 else 1]:
            job.prepare()
            os.sync()
            runs[contender.label].append(run(contender, folder))
            outputs.setdefault(job.take(), contender.label)
    if len(outputs) > 1:
        raise SystemExit(f"The outputs differ: {outputs}")
    return {
        label: {name: round(median(one[name] for one in each), 3) for name in each[0]}
        for label, each in runs.items()
    }


def main(folder):
    from tests.benchmarks import jobs, report
    from tests.benchmarks.world import World

    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the jobs whose names have one of these")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument(
        "--tenfold", action="store_true", help="run this provider once more at ten times the size"
    )
    parser.add_argument("--ours", action="store_true", help="leave the peers out")
    parser.add_argument("--publish", action="store_true", help="put the results in the manual")
    options = parser.parse_args()

    with World(folder) as world:
        for name, make in (jobs.MAIN | jobs.OTHERS).items():
            if options.words and not any(word.lower() in name.lower() for word in options.words):
                continue
            job = make(world, 1)
            results = compare(job, job.contenders[: 1 if options.ours else None], options.rounds, folder)
            if options.tenfold and name in jobs.MAIN:
                job = make(world, 10)
                [(label, large)] = compare(job, job.contenders[:1], 1, folder).items()
                results[label]["tenfold"] = large
            report.show(name, results)
            if options.publish:
                report.publish(name, results, ROOT / "docs/speed")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="edu-bench-") as home:
        os.chmod(home, 0o755)
        os.environ.update(OFFLINE, AIRFLOW_HOME=home, AIRFLOW__LOGGING__LOGGING_LEVEL="WARNING")
        main(Path(home))
