"""Runs the user's own dbt executable."""

from __future__ import annotations

import hashlib
import json
import math
import os
import re
import shutil
import tempfile
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from airflow.sdk import BaseHook

from airflow_provider_edu.exceptions import EduError, listing
from airflow_provider_edu.hooks.process import run_process

_FAILED = ("error", "fail", "runtime error", "partial success")
_NODES_FAILED = 1  # dbt's exit code when it got to the end of its work
_PARSE_CACHE = "partial_parse.msgpack"
_UNMATCHED = re.compile(r"The selection criterion '(.*)' does not match any")


@dataclass(frozen=True)
class DbtNode:
    """
    What became of one model, seed, snapshot, test or hook. dbt's message is left out: it may quote a row.

    :param unique_id: dbt's id, such as ``model.district.enrollment``.
    :param status: dbt's word for the outcome, such as ``success``, ``warn`` or ``skipped``.
    :param failures: How many rows a test found.
    :param seconds: How long it took.
    """

    unique_id: str
    status: str
    failures: int | None = None
    seconds: float = 0.0

    def __str__(self) -> str:
        if self.failures and self.status in ("fail", "warn"):
            return f"{self.unique_id} ({self.failures:,} row{'s' * (self.failures != 1)})"
        return self.unique_id


@dataclass
class DbtResult:
    """
    The outcome of one call of dbt.

    :param command: The command, such as ``run``.
    :param exit_code: dbt's exit code.
    :param nodes: The nodes that it ran or skipped.
    :param unmatched: The selection criteria that matched no node.
    :param invocation_id: dbt's id for the call, if it got as far as writing results.
    :param checkpoint: JSON from which a later call can run just what is left, if that would be safe.
    """

    command: str
    exit_code: int
    nodes: list[DbtNode] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)
    invocation_id: str | None = None
    checkpoint: dict[str, Any] | None = field(default=None, repr=False)

    @property
    def failed(self) -> list[DbtNode]:
        """The nodes that failed."""
        return [node for node in self.nodes if node.status in _FAILED]

    @property
    def warned(self) -> list[DbtNode]:
        """The tests that only warned."""
        return [node for node in self.nodes if node.status == "warn"]

    @property
    def counts(self) -> dict[str, int]:
        """How many nodes have each status."""
        return dict(Counter(node.status for node in self.nodes))

    def __str__(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.counts.items())
        named = {"Failed": self.failed, "Warned": self.warned}
        lines = [f"{label}: {listing(nodes)}" for label, nodes in named.items() if nodes]
        return "\n".join([f"dbt {self.command}: {counts or 'no nodes ran'}", *lines])


class DbtError(EduError):
    """
    dbt failed.

    :param message: Which nodes failed.
    :param result: The whole outcome.
    """

    def __init__(self, message: str, result: DbtResult | None = None) -> None:
        super().__init__(message)
        self.result = result


class DbtHook(BaseHook):
    """
    Runs dbt commands in one project. Each call has its own target path, so calls can overlap.

    :param dir: The project's folder.
    :param target: The profile's target.
    :param dbt_bin: The dbt executable, as a path or a name on ``PATH``.
    :param profiles_dir: The folder of ``profiles.yml``, if dbt wouldn't find it.
    :param vars: Project variables, as a mapping or as YAML.
    :param env: Environment variables to add to the worker's.
    """

    def __init__(
        self,
        dir: str | os.PathLike[str] = ".",
        target: str | None = None,
        dbt_bin: str | os.PathLike[str] = "dbt",
        *,
        profiles_dir: str | os.PathLike[str] | None = None,
        vars: Mapping[str, Any] | str | None = None,
        env: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.dir, self.target, self.dbt_bin = Path(dir), target, dbt_bin
        self.profiles_dir, self.vars, self.env = profiles_dir, vars, env

    def run(
        self,
        command: str,
        *arguments: str,
        checkpoint: Mapping[str, Any] | None = None,
        target_path: Path | None = None,
    ) -> DbtResult:
        """
        Run a command, with its output in the log. Raise :class:`DbtError` if it fails.

        :param command: Such as ``run`` or ``docs generate``.
        :param arguments: Its other arguments, one word each.
        :param checkpoint: From the result of the same call, failed. Only what failed or was skipped is run.
        :param target_path: An empty folder for dbt's artifacts, to keep them. By default they are deleted.
        """
        result = DbtResult(command, exit_code=0)

        def relay(line: str) -> None:
            self.log.info("%s", line)
            result.unmatched.extend(_UNMATCHED.findall(line))

        with tempfile.TemporaryDirectory(prefix="edu-dbt-") as scratch:
            artifacts = (target_path or Path(scratch)).absolute()
            words = [*command.split(), *arguments]
            if checkpoint:
                self.log.info("Running only the %d nodes that are left", len(checkpoint["left"]))
                words = ["retry", "--state", str(_write_state(checkpoint, Path(scratch, "state")))]
            parses = command != "deps"
            with self._parse_cache(command, artifacts) if parses else nullcontext():
                result.exit_code = run_process(
                    [self.dbt_bin, *words, *self._flags(artifacts if parses else None, scratch)],
                    cwd=self.dir,
                    env=self.env,
                    on_line=relay,
                )
            _read_results(artifacts / "run_results.json", result)

        if result.failed:
            raise DbtError(str(result), result)
        if result.exit_code:
            raise DbtError(f"dbt {command} exited with code {result.exit_code}. The log says why.", result)
        self.log.info("%s", result)
        return result

    def _flags(self, artifacts: Path | None, scratch: str) -> list[Any]:
        options = {
            "--target": self.target,
            "--profiles-dir": self.profiles_dir,
            "--vars": self.vars and as_yaml(self.vars),
            "--target-path": artifacts,
            "--log-path": None if os.access(self.dir, os.W_OK) else scratch,
        }
        words = [word for option in options.items() if option[1] for word in option]
        return [*words, "--no-use-colors", "--write-json"]

    @contextmanager
    def _parse_cache(self, command: str, artifacts: Path) -> Iterator[None]:
        """Lend dbt its last parse of the project, and keep the new one. Without it, dbt is only slower."""
        # Another target or other vars make dbt parse again, so each has a cache. Vars' values may change
        # every night, and the command stands in for them so that caches don't pile up.
        key = json.dumps([str(self.dbt_bin), self.target, command if self.vars else None])
        folder = self.dir / "target"
        kept = folder / f"partial_parse.{hashlib.sha256(key.encode()).hexdigest()[:12]}.msgpack"
        with suppress(OSError):
            shutil.copyfile(kept if kept.exists() else folder / _PARSE_CACHE, artifacts / _PARSE_CACHE)
        yield
        if (artifacts / _PARSE_CACHE).exists():
            with suppress(OSError):
                folder.mkdir(exist_ok=True)
                os.replace(shutil.copyfile(artifacts / _PARSE_CACHE, folder / f".{uuid.uuid4().hex}"), kept)


def as_yaml(value: Mapping[str, Any] | str) -> str:
    """Spell a mapping for ``--vars`` or ``--args``, so that ``007`` and ``no`` stay text."""
    if isinstance(value, str):
        return value
    plain = json.loads(json.dumps(dict(value), default=str))
    return yaml.safe_dump(plain, default_flow_style=True, width=math.inf).strip()


def _read_results(path: Path, result: DbtResult) -> None:
    if not path.exists():
        return
    try:
        report = json.loads(path.read_bytes())
    except ValueError:
        raise DbtError(
            f"dbt {result.command} left its results unfinished. The log says why.", result
        ) from None
    result.invocation_id = report["metadata"].get("invocation_id")
    result.nodes = [
        DbtNode(node["unique_id"], node["status"], node.get("failures"), node["execution_time"])
        for node in report["results"]
    ]
    left = [
        node.unique_id
        for node in result.nodes
        if node.status in (*_FAILED, "skipped") and not node.unique_id.startswith(("operation.", "macro."))
    ]
    # `dbt retry` would report success for work that it never did: for nodes that an interrupted call
    # didn't reach, for a failed hook when no node is left, and for a mistyped selector.
    if result.exit_code == _NODES_FAILED and left and not result.unmatched:
        result.checkpoint = {
            "schema": report["metadata"]["dbt_schema_version"],
            "args": {k: v for k, v in report["args"].items() if k not in ("vars", "invocation_command")},
            "left": left,
        }


def _write_state(checkpoint: Mapping[str, Any], folder: Path) -> Path:
    """Rebuild as much of ``run_results.json`` as ``dbt retry`` needs."""
    blank = {"status": "skipped", "timing": [], "thread_id": "", "execution_time": 0, "adapter_response": {}}
    blank |= dict.fromkeys(("message", "failures", "compiled", "compiled_code", "relation_name"))
    report = {
        "metadata": {"dbt_schema_version": checkpoint["schema"]},
        "args": checkpoint["args"],
        "elapsed_time": 0,
        "results": [{"unique_id": unique_id, **blank} for unique_id in checkpoint["left"]],
    }
    folder.mkdir()
    (folder / "run_results.json").write_text(json.dumps(report))
    return folder
