"""A real, throwaway Airflow, each part in its own process and all of them on loopback."""

import json
import os
import secrets
import socket
import subprocess
import sys
import textwrap
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

import httpx
import psutil
from cryptography.fernet import Fernet
from sqlalchemy import NullPool, create_engine, make_url

from tests.offline import OFFLINE, free_port

WORKERS = ("worker-1", "worker-2")

_AIRFLOW = (sys.executable, "-m", "airflow")
_SETTINGS = {
    "core.load_examples": "false",
    "core.dags_are_paused_at_creation": "false",
    "core.dag_discovery_safe_mode": "false",
    "core.min_serialized_dag_update_interval": "0",
    "core.hostname_callable": "loopback.hostname",
    "core.simple_auth_manager_users": "admin:admin,viewer:viewer",
    "api.host": "127.0.0.1",
    # New files are noticed at once, and unchanged ones aren't parsed again.
    "dag_processor.refresh_interval": "1",
    "dag_processor.bundle_refresh_check_interval": "1",
    "dag_processor.min_file_process_interval": "3600",
    "dag_processor.stale_bundle_cleanup_interval": "0",
    # The defaults are too short for a machine that is running other tests.
    "core.dagbag_import_timeout": "120",
    "dag_processor.dag_file_processor_timeout": "180",
    "workers.execution_api_timeout": "60",
    "celery.operation_timeout": "60",
    "triggerer.runner_health_check_threshold": "180",
}


class Client:
    """An Airflow on loopback, through its REST API."""

    def __init__(self, port, username, password):
        self.url, self.username, self.password = f"http://127.0.0.1:{port}", username, password

    def check_running(self):
        """Fail if Airflow is known to have stopped."""

    def wait_for(self, condition, what, timeout=240):
        """Return the first true result of ``condition()``. Fails at once if a part has died."""
        deadline = time.monotonic() + timeout
        while not (result := condition()):
            self.check_running()
            assert time.monotonic() < deadline, f"Gave up waiting for {what}"
            time.sleep(0.5)
        return result

    @cached_property
    def _token(self):
        login = {"username": self.username, "password": self.password}
        reply = httpx.post(f"{self.url}/auth/token", json=login, timeout=60, trust_env=False)
        return reply.raise_for_status().json()["access_token"]

    def api(self, method, path, body=None, **query):
        """Call the REST API as its administrator. Gives None for what isn't there."""
        reply = httpx.request(
            method,
            f"{self.url}/api/v2/{path}",
            json=body,
            params=query,
            headers={"Authorization": f"Bearer {self._token}", "Accept": "application/json"},
            timeout=60,
            trust_env=False,
        )
        if reply.status_code == 204 or (reply.status_code == 404 and method == "GET"):
            return None
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json()

    def trigger(self, dag_id, conf=None, logical_date=None):
        run = self.api("POST", f"dags/{dag_id}/dagRuns", {"logical_date": logical_date, "conf": conf or {}})
        return Run(self, dag_id, run["dag_run_id"])

    def runs(self, dag_id):
        """A DAG's runs, oldest first."""
        found = self.api("GET", f"dags/{dag_id}/dagRuns", order_by="id", limit=100)["dag_runs"]
        return [Run(self, dag_id, run["dag_run_id"]) for run in found]


class Deployment(Client):
    """
    Airflow in the folder ``home``. Nothing runs until a method needs it or ``start`` names it.

    With ``database_url`` and ``celery``, tasks go through Redis to two workers. Each has its own scratch
    folder, and takes the default queue and the one named after it. Otherwise the scheduler runs the tasks.
    """

    def __init__(self, home, *, database_url=None, celery=False, port=None, settings=None, variables=None):
        super().__init__(port or free_port(), "admin", secrets.token_urlsafe(12))
        self.home, self.celery = Path(home), celery
        self.database_url = database_url or f"sqlite:///{self.home}/airflow.db"
        self._redis_port = free_port()
        # No log server runs, as they listen on every interface. The API server's calls to one end here.
        self._no_log_server = socket.socket()
        self._no_log_server.bind(("127.0.0.1", 0))
        self._processes = {}
        self._settings, self._variables = settings or {}, variables or {}

    def __enter__(self):
        for folder in ("dags", "config", "output"):
            (self.home / folder).mkdir(parents=True, exist_ok=True)
        (self.home / "config/loopback.py").write_text("def hostname():\n    return '127.0.0.1'\n")
        passwords = dict.fromkeys(("admin", "viewer"), self.password)
        (self.home / "simple_auth_manager_passwords.json.generated").write_text(json.dumps(passwords))
        self.airflow("db", "migrate")
        return self

    def __exit__(self, *error):
        self.stop()
        self._no_log_server.close()

    @cached_property
    def environment(self):
        closed_port = self._no_log_server.getsockname()[1]
        settings = {
            **_SETTINGS,
            "core.executor": "CeleryExecutor" if self.celery else "LocalExecutor",
            "core.fernet_key": Fernet.generate_key().decode(),
            "core.execution_api_server_url": f"{self.url}/execution/",
            "database.sql_alchemy_conn": self.database_url,
            "api.base_url": self.url,
            "api.port": httpx.URL(self.url).port,
            "api.secret_key": secrets.token_hex(32),
            "api_auth.jwt_secret": secrets.token_hex(64),
            "celery.broker_url": f"redis://127.0.0.1:{self._redis_port}/0",
            "celery.result_backend": f"redis://127.0.0.1:{self._redis_port}/1",
            "logging.worker_log_server_port": closed_port,
            "logging.trigger_log_server_port": closed_port,
            **self._settings,
        }
        return {
            **{name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")},
            **{f"AIRFLOW__{name.replace('.', '__').upper()}": str(value) for name, value in settings.items()},
            **OFFLINE,
            **self._variables,
            "AIRFLOW_HOME": str(self.home),
            "C_FORCE_ROOT": "1",
        }

    def airflow(self, *arguments):
        """Run an Airflow command to its end."""
        done = subprocess.run([*_AIRFLOW, *arguments], env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def _command(self, part):
        if part == "redis":
            return ["redis-server", "--bind", "127.0.0.1", "--port", str(self._redis_port), "--save", ""]
        if part in WORKERS:
            return [
                *(*_AIRFLOW, "celery", "worker", "--skip-serve-logs", "--without-mingle", "--without-gossip"),
                *("--concurrency", "2", "--queues", f"default,{part}", "--celery-hostname", part),
                *("--pid", str(self.home / f"{part}.pid")),
            ]
        return [*_AIRFLOW, part, *["--skip-serve-logs"] * (part in ("scheduler", "triggerer"))]

    def scratch(self, part):
        """The working and temporary folder of one part."""
        return self.home / "scratch" / part

    def output(self, part):
        """What one part has printed."""
        return (self.home / "output" / part).read_text(errors="replace")

    def start(self, *parts):
        """Start any of api-server, dag-processor, scheduler (with its workers) and triggerer."""
        if self.celery and "scheduler" in parts:
            parts = ("redis", *parts, *WORKERS)
        for part in dict.fromkeys(("api-server", *parts)):
            if part not in self._processes:
                self.scratch(part).mkdir(parents=True, exist_ok=True)
                with (self.home / "output" / part).open("ab") as output:
                    self._processes[part] = psutil.Popen(
                        self._command(part),
                        env={**self.environment, "TMPDIR": str(self.scratch(part))},
                        cwd=self.scratch(part),
                        stdin=subprocess.DEVNULL,
                        stdout=output,
                        stderr=subprocess.STDOUT,
                        start_new_session=True,
                    )
        self.wait_for(self._answers, "the API server")

    def _answers(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/api/v2/version", trust_env=False).is_success

    def stop(self, *parts, grace=0):
        """Stop these parts, or all, with their children. They get ``grace`` seconds to end by themselves."""
        for part in parts or list(self._processes):
            process = self._processes.pop(part)
            family = self._family(process)
            with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
                process.terminate()
                process.wait(grace)
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            process.wait()

    @staticmethod
    def _family(process):
        with suppress(psutil.NoSuchProcess):
            return [process, *process.children(recursive=True)]
        return []

    def listening_on(self):
        """The addresses on which the running parts accept connections."""
        addresses = set()
        for process in self._processes.values():
            for member in self._family(process):
                with suppress(psutil.NoSuchProcess):
                    addresses |= {c.laddr.ip for c in member.net_connections() if c.status == "LISTEN"}
        return addresses

    def check_running(self):
        for part, process in self._processes.items():
            assert process.poll() is None, f"{part} has stopped:\n{self.output(part)[-4000:]}"

    def api(self, method, path, body=None, **query):
        if "api-server" not in self._processes:
            self.start()
        return super().api(method, path, body, **query)

    def add_connection(self, conn_id, **fields):
        """Store a connection, given the fields of Airflow's JSON form, and return its id."""
        if self.api("GET", f"connections/{conn_id}"):
            self.api("DELETE", f"connections/{conn_id}")
        extra = json.dumps(fields.pop("extra", {}))
        self.api("POST", "connections", {"connection_id": conn_id, "extra": extra, **fields})
        return conn_id

    @property
    def api_fields(self):
        """The fields of a connection to the API server."""
        return {"conn_type": "http", "host": self.url, "login": self.username, "password": self.password}

    @property
    def database_fields(self):
        """The fields of a connection to the metadata database."""
        url = make_url(self.database_url)
        if not url.host:
            return {"conn_type": "sqlite", "host": url.database}
        fields = url.translate_connect_args(username="login", database="schema")
        return {"conn_type": "postgres", **fields}

    def sql(self, statement, parameters=()):
        """Run a statement on the metadata database, and return its rows if it has any."""
        with create_engine(self.database_url, poolclass=NullPool).begin() as database:
            result = database.exec_driver_sql(statement, tuple(parameters))
            return result.all() if result.returns_rows else None

    def connection(self, conn_id):
        """The filled fields of a stored connection, with the secrets that the API would hide."""
        columns = "conn_type, host, port, login, password, schema, extra"
        for row in self.sql(f"SELECT {columns} FROM connection WHERE conn_id = %s", [conn_id]):
            fernet = Fernet(self.environment["AIRFLOW__CORE__FERNET_KEY"])
            return {
                name: fernet.decrypt(value).decode() if name in ("password", "extra") else value
                for name, value in row._mapping.items()
                if value
            }
        return None

    def add_dag(self, source):
        """Add a DAG file, given as source text or as a path. Returns its DAGs' ids once they are parsed."""
        self.start("dag-processor", "scheduler")
        draft, name = self.home / "draft", f"dag_{uuid.uuid4().hex}.py"
        draft.write_text(source.read_text() if isinstance(source, Path) else textwrap.dedent(source))
        draft.rename(self.home / "dags" / name)

        def parsed():
            for error in self.api("GET", "importErrors")["import_errors"]:
                assert not error["filename"].endswith(name), error["stack_trace"]
            dags = self.api("GET", "dags", limit=100)["dags"]
            return [dag["dag_id"] for dag in dags if dag["relative_fileloc"] == name]

        return self.wait_for(parsed, "the DAG file to be parsed")


@dataclass(frozen=True)
class Run:
    """A DAG run, as the REST API shows it now."""

    deployment: Client
    dag_id: str
    run_id: str

    def _get(self, path="", **query):
        return self.deployment.api("GET", f"dags/{self.dag_id}/dagRuns/{quote(self.run_id)}{path}", **query)

    @property
    def state(self):
        return self._get()["state"]

    @property
    def tasks(self):
        """Task instances by task id, or by ``id[index]`` for a mapped task."""
        return {
            task["task_id"] + (f"[{task['map_index']}]" if task["map_index"] >= 0 else ""): task
            for task in self._get("/taskInstances", limit=100)["task_instances"]
        }

    @property
    def task_states(self):
        return {name: task["state"] for name, task in self.tasks.items()}

    def wait(self, state="success"):
        """Wait for the run's end, which must be ``state``."""
        self.deployment.wait_for(lambda: self.state in ("success", "failed"), f"{self.dag_id} to end")
        assert self.state == state, "\n".join(
            [str(self.task_states), *(self.log(n) for n, s in self.task_states.items() if s == "failed")]
        )
        return self

    def log(self, name):
        """Every try's log of a task, named as in ``tasks``."""
        task = self.tasks[name]
        tries = (
            self._get(f"/taskInstances/{task['task_id']}/logs/{number}", map_index=task["map_index"])
            for number in range(1, task["try_number"] + 1)
        )
        return "\n".join(json.dumps(line, ensure_ascii=False) for log in tries for line in log["content"])

    def xcoms(self, name):
        """A task's XCom values by key, as they are stored."""
        task = self.tasks[name]
        path, index = f"/taskInstances/{task['task_id']}/xcomEntries", task["map_index"]
        keys = [entry["key"] for entry in self._get(path, map_index=index)["xcom_entries"]]
        return {key: self._get(f"{path}/{key}", map_index=index, stringify=False)["value"] for key in keys}

    def rendered_fields(self, name):
        task = self.tasks[name]
        index = f"/{task['map_index']}" if task["map_index"] >= 0 else ""
        return self._get(f"/taskInstances/{task['task_id']}{index}")["rendered_fields"]

    def everything_shown(self):
        """All logs, XCom values and rendered fields as one text, to search for what must not be there."""
        return "\n".join(
            f"{self.log(name)}\n{self.xcoms(name)}\n{self.rendered_fields(name)}" for name in self.tasks
        )
