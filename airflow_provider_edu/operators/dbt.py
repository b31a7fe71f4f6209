"""One operator for each dbt command."""

from __future__ import annotations

import hashlib
import re
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from airflow_provider_edu._flags import as_flag, as_texts
from airflow_provider_edu.exceptions import ConfigurationError, listing
from airflow_provider_edu.model import File
from airflow_provider_edu.operators.base import Withheld
from airflow_provider_edu.operators.text import TextOperator

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_edu.hooks.dbt import DbtHook, DbtResult

_CHECKPOINT = "dbt_checkpoint"
_DOCS_FILES = ("index.html", "catalog.json", "manifest.json")


class DbtOperator(TextOperator):
    """
    Base of the dbt operators. Each returns ``invocation_id``, ``counts`` by status and ``warned`` tests.

    :param dir: The project's folder. (templated)
    :param target: The profile's target. (templated)
    :param dbt_bin: The dbt executable, as a path or a name on ``PATH``. (templated)
    :param profiles_dir: The folder of ``profiles.yml``, if dbt wouldn't find it. (templated)
    :param vars: Project variables, as a mapping or as YAML. (templated)
    :param env: Environment variables to add to the worker's. Pass secrets here, not in ``vars``. (templated)
    :param flags: More arguments for dbt, one word each, such as ``["--threads", "8"]``. (templated)
    """

    command: ClassVar[str]
    template_fields: Sequence[str] = ("dir", "target", "dbt_bin", "profiles_dir", "vars", "env", "flags")
    ui_color = "#ffd9cf"

    def __init__(
        self,
        *,
        dir: str | Path = ".",
        target: str | None = None,
        dbt_bin: str | Path = "dbt",
        profiles_dir: str | Path | None = None,
        vars: Mapping[str, Any] | str | None = None,
        env: Mapping[str, Any] | None = None,
        flags: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.dir = dir
        self.target = target
        self.dbt_bin = dbt_bin
        self.profiles_dir = profiles_dir
        self.vars = vars
        self.env = Withheld(dict(env) if isinstance(env, Mapping) else env)
        self.flags = flags

    @cached_property
    def hook(self) -> DbtHook:
        """The hook for this project."""
        from airflow_provider_edu.hooks.dbt import DbtHook

        return DbtHook(
            self.dir,
            self.target,
            self.dbt_bin,
            profiles_dir=self.profiles_dir,
            vars=self.vars,
            env=self.env.value,
        )

    def words(self) -> list[str]:
        """Return the words that follow the command."""
        if isinstance(self.flags, str):
            raise ConfigurationError(f"flags must be a list of words, such as {self.flags.split()}")
        return list(self.flags)

    def invoke(self, context: Context, artifacts: Path) -> DbtResult:
        """Call dbt, with ``artifacts`` as its target path."""
        return self.hook.run(self.command, *self.words(), target_path=artifacts)

    def execute(self, context: Context) -> dict[str, Any]:
        from airflow_provider_edu.core.scratch import scratch_folder

        with scratch_folder() as artifacts:
            result = self.invoke(context, artifacts)
        warned = [node.unique_id for node in result.warned]
        return {"invocation_id": result.invocation_id, "counts": result.counts, "warned": warned}

    def on_kill(self) -> None:
        from airflow_provider_edu.hooks.process import stop_processes

        stop_processes()


class DbtNodesOperator(DbtOperator):
    """
    Base of the operators that run a selection of nodes, by default all.

    A retry runs only the nodes that failed or were skipped. A cleared task runs them all again.

    :param select: dbt's ``--select``. The task fails if any part of it matches nothing. (templated)
    :param exclude: dbt's ``--exclude``. (templated)
    :param selector: The name of a selector in ``selectors.yml``. (templated)
    :param allow_empty: Succeed even if the selection matches nothing.
    """

    template_fields: Sequence[str] = (*DbtOperator.template_fields, "select", "exclude", "selector")

    def __init__(
        self,
        *,
        select: str | Sequence[str] | None = None,
        exclude: str | Sequence[str] | None = None,
        selector: str | None = None,
        allow_empty: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.select = select
        self.exclude = exclude
        self.selector = selector
        self.allow_empty = allow_empty

    def words(self) -> list[str]:
        options = {"--select": self.select, "--exclude": self.exclude, "--selector": self.selector}
        for name in ("--select", "--selector"):
            if options[name] is not None and not _joined(options[name]):
                raise ConfigurationError(f"{name[2:]} is empty. To run everything, leave it out.")
        words = [word for name, value in options.items() if _joined(value) for word in (name, _joined(value))]
        return [*words, *super().words()]

    def invoke(self, context: Context, artifacts: Path) -> DbtResult:
        from airflow_provider_edu.hooks.dbt import DbtError

        ti, store = context.get("ti"), context.get("task_state_store")
        arguments, checkpoint = self.words(), None
        # Clearing a task raises its max_tries, so a checkpoint serves only retries of the same call.
        call = [getattr(ti, "max_tries", 0), self.dir, self.target, self.vars, arguments]
        call_id = hashlib.sha256(repr(call).encode()).hexdigest()
        saved: Any = store.get(_CHECKPOINT) if store and self.retries else None
        if store and saved:
            store.delete(_CHECKPOINT)
            checkpoint = saved.get(call_id)
        try:
            result = self.hook.run(self.command, *arguments, checkpoint=checkpoint, target_path=artifacts)
        except DbtError as error:
            if error.result and error.result.checkpoint and store and self.retries:
                store.set(_CHECKPOINT, {call_id: error.result.checkpoint})
            raise
        self._check_selection(result)
        return result

    def _check_selection(self, result: DbtResult) -> None:
        selection = _joined(self.select) or _joined(self.selector)
        if self.allow_empty or not selection:
            return
        criteria = re.split(r"[\s,]+", selection)
        unmatched = [name for name in criteria if name in result.unmatched]
        if unmatched or not result.nodes:
            raise ConfigurationError(
                f"dbt {self.command} found nothing for {listing(unmatched or [selection])}. "
                "Correct the selection, or set allow_empty=True."
            )


class DbtRefreshOperator(DbtNodesOperator):
    """
    Base of the operators that can rebuild tables from nothing.

    :param full_refresh: Whether to pass ``--full-refresh``. (templated)
    """

    template_fields: Sequence[str] = (*DbtNodesOperator.template_fields, "full_refresh")

    def __init__(self, *, full_refresh: bool | str = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.full_refresh = full_refresh

    def words(self) -> list[str]:
        refresh = ["--full-refresh"] if as_flag(self.full_refresh, "full_refresh") else []
        return [*refresh, *super().words()]


class DbtSeedOperator(DbtRefreshOperator):
    """Runs ``dbt seed``."""

    command = "seed"


class DbtRunOperator(DbtRefreshOperator):
    """Runs ``dbt run``."""

    command = "run"


class DbtBuildOperator(DbtRefreshOperator):
    """Runs ``dbt build``."""

    command = "build"


class DbtTestOperator(DbtNodesOperator):
    """Runs ``dbt test``."""

    command = "test"


class DbtSnapshotOperator(DbtNodesOperator):
    """Runs ``dbt snapshot``."""

    command = "snapshot"


class DbtDepsOperator(DbtOperator):
    """Runs ``dbt deps``, which installs packages in the project's folder on this worker."""

    command = "deps"


class DbtRunOperationOperator(DbtOperator):
    """
    Runs a macro with ``dbt run-operation``.

    :param op_name: The macro. (templated)
    :param arguments: Its arguments, as a mapping or as YAML. (templated)
    """

    command = "run-operation"
    template_fields: Sequence[str] = (*DbtOperator.template_fields, "op_name", "arguments")

    def __init__(
        self, *, op_name: str, arguments: Mapping[str, Any] | str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.op_name = op_name
        self.arguments = arguments

    def words(self) -> list[str]:
        from airflow_provider_edu.hooks.dbt import as_yaml

        return [self.op_name, "--args", as_yaml(self.arguments or {}), *super().words()]


class DbtDocsGenerateOperator(DbtOperator):
    """
    Runs ``dbt docs generate`` and publishes the site, in one task.

    :param destination: The folder, in any store, for ``index.html``, ``catalog.json`` and ``manifest.json``.
        By default, ``target`` in the project. (templated)
    :param extra_files: More files to put beside them under their own names, as paths from the project's
        folder. One called ``index.html`` replaces dbt's. (templated)
    """

    command = "docs generate"
    template_fields: Sequence[str] = (*DbtOperator.template_fields, "destination", "extra_files")

    def __init__(
        self, *, destination: File | None = None, extra_files: Sequence[str] = (), **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.destination = destination
        self.extra_files = extra_files

    def invoke(self, context: Context, artifacts: Path) -> DbtResult:
        from airflow_provider_edu.core import copy

        extras = [Path(self.dir, path) for path in as_texts(self.extra_files, "extra_files")]
        if missing := [path for path in extras if not path.is_file()]:
            raise ConfigurationError(f"This worker has no such file for the docs: {listing(missing)}")
        if repeated := [name for name, count in Counter(path.name for path in extras).items() if count > 1]:
            raise ConfigurationError(
                f"Two files for the docs are both called {listing(repeated)}. Rename one."
            )

        result = super().invoke(context, artifacts)
        site = artifacts / "site"
        site.mkdir()
        for path in (*(artifacts / name for name in _DOCS_FILES), *extras):
            shutil.copyfile(path, site / path.name)
        copy(File(f"{site}/"), self.destination or File(f"{self.dir}/target/"))
        return result


def _joined(words: str | Sequence[str] | None) -> str:
    return " ".join(as_texts(words, "A selection")).strip()
