"""
Runs one contender in this process, and prints its time and memory.

A contender is a function that does its imports and returns the work, so that only the work is timed.
"""

import json
import resource
import sys
import time
from pathlib import Path
from pkgutil import resolve_name


def megabytes(kind):
    return int(Path("/proc/self/status").read_text().split(f"{kind}:")[1].split()[0]) / 1000


def main(contender, arguments, has_airflow):
    if has_airflow:
        from airflow.sdk import DAG, BaseHook, BaseOperator, task  # noqa: F401
    own = megabytes("VmRSS") if has_airflow else 0
    work = resolve_name(contender)(**arguments)
    started, cpu = time.perf_counter(), time.process_time()
    work()
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    peak = megabytes("VmHWM") - own
    if getattr(work, "is_program", False):
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000
    print("\n" + json.dumps({"seconds": seconds, "cpu_seconds": cpu, "megabytes": peak}))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
