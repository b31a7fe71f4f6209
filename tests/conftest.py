"""Gives the tests a throwaway Airflow home and keeps them on loopback. Fixtures are in ``fixtures/``."""

import atexit
import ipaddress
import os
import shutil
import sys
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, settings

from tests.offline import OFFLINE

_home = Path(tempfile.mkdtemp(prefix="edu-airflow-"))
(_home / "dags").mkdir()
atexit.register(shutil.rmtree, _home, ignore_errors=True)
os.environ.update(OFFLINE, AIRFLOW_HOME=str(_home), AIRFLOW__CORE__LOAD_EXAMPLES="false")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

pytest_plugins = [
    f"tests.fixtures.{path.stem}" for path in sorted(Path(__file__).parent.glob("fixtures/*.py"))
]


def _stay_on_loopback(event, args):
    if event == "socket.connect" and isinstance(args[1], tuple):
        host = args[1][0]
        if host != "localhost" and not ipaddress.ip_address(host).is_loopback:
            raise RuntimeError(f"A test tried to reach {host}")


if not os.environ.get("EDU_TEST_WAREHOUSE"):  # A real account, for the contract suite.
    sys.addaudithook(_stay_on_loopback)
