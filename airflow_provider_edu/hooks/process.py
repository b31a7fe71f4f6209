"""Runs other programs: with no shell, with their output in the task's log, and never outliving the task."""

import logging
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, cast

from airflow_provider_edu.exceptions import ConfigurationError, EduError

log = logging.getLogger(__name__)

#: How long a program has between its interrupt and its kill. dbt cancels its queries in that time.
GRACE_SECONDS = 20.0

_LINE_LIMIT = 65_536
_GUARD = Path(__file__).with_name("_guard.py")
_leashes: set[IO[str]] = set()


class ProcessStoppedError(EduError):
    """A program was stopped because its task was."""


def run_process(
    command: Sequence[Any],
    *,
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, Any] | None = None,
    on_line: Callable[[str], None] | None = None,
) -> int:
    """
    Run a program to its end and return its exit code. Several threads may do so at once.

    On a timeout, on :func:`stop_processes` or if this process dies, the program and its children get an
    interrupt, and ``GRACE_SECONDS`` later a kill.

    :param command: The program, as a path or a name on ``PATH``, and its arguments. It is not logged.
    :param cwd: Its working directory. A relative path to the program starts there.
    :param env: Variables to add to the inherited ones.
    :param on_line: Gets each line that it prints, in place of the log.
    """
    program, *arguments = map(str, command)
    variables = {"PYTHONUNBUFFERED": "1", **os.environ, **{k: str(v) for k, v in (env or {}).items()}}
    if cwd is not None and not os.path.isdir(cwd):
        raise ConfigurationError(f"Can't run {program} in {cwd}: this worker has no such folder")
    if not shutil.which(
        os.path.join(cwd or "", program) if os.sep in program else program, path=variables.get("PATH")
    ):
        raise ConfigurationError(
            f"{program} is not an executable on this worker. Check its path and its mode."
        )

    # In a session of its own, since Airflow sends its group a SIGTERM, on which dbt leaves queries running.
    with subprocess.Popen(
        [sys.executable, "-I", "-S", _GUARD, str(GRACE_SECONDS), program, *arguments],
        cwd=cwd,
        env=variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    ) as guard:
        leash, output = cast("tuple[IO[str], IO[str]]", (guard.stdin, guard.stdout))
        _leashes.add(leash)
        try:
            _relay(output, on_line)
            guard.wait()
            if leash.closed:
                raise ProcessStoppedError(f"{program} was stopped before it had finished")
        finally:
            _leashes.discard(leash)
            leash.close()
            _relay(output, on_line)
    return guard.returncode


def stop_processes() -> None:
    """Stop every program that this process is running. It is all that an operator's ``on_kill`` needs."""
    for leash in list(_leashes):
        leash.close()


def _relay(output: IO[str], on_line: Callable[[str], None] | None) -> None:
    while line := output.readline(_LINE_LIMIT):
        (on_line or log.info)(line.rstrip("\n"))
