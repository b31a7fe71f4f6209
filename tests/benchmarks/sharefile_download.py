"""
Downloads 200 files of 20 kB from the fake ShareFile, with 40 ms added to each round trip.

    python -m tests.benchmarks.sharefile_download

One by one is the least that a serial client can do: it knows the ids, keeps its connections and checks
nothing. Each figure includes the login. The servers run in another process, on the same cores.
"""

import json
import multiprocessing
import os
import random
import statistics
import tempfile
import time
from pathlib import Path

from tests.fakes.proxy import tcp_proxy
from tests.fakes.sharefile import CREDENTIALS, FakeSharefile
from tests.offline import OFFLINE

FILES, SIZE, ROUND_TRIP, RUNS = 200, 20_000, 0.04, 3


def serve(pipe):
    with (
        FakeSharefile() as fake,
        tcp_proxy(fake.port, ROUND_TRIP) as api,
        tcp_proxy(fake.storage.port, ROUND_TRIP) as storage,
    ):
        fake.url, fake.storage_url = (f"http://127.0.0.1:{proxy.port}" for proxy in (api, storage))
        ids = [fake.put(f"In/{n}.csv", random.Random(n).randbytes(SIZE)).id for n in range(FILES)]
        pipe.send((fake.fields, ids))
        pipe.recv()


def main():
    pipe, other_end = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(other_end,), daemon=True).start()
    fields, ids = pipe.recv()
    os.environ["AIRFLOW_CONN_SHAREFILE"] = json.dumps(fields)

    import httpx

    from airflow_provider_edu import File
    from airflow_provider_edu.core.copying import copy

    def one_by_one(folder):
        with httpx.Client(follow_redirects=True) as client:
            login = client.post(fields["schema"], data={"grant_type": "password", **CREDENTIALS})
            client.headers["Authorization"] = f"Bearer {login.json()['access_token']}"
            for id_ in ids:
                Path(folder, id_).write_bytes(client.get(f"{fields['host']}/Items({id_})/Download").content)

    def provider(folder):
        copy(File("sharefile:///In/", "sharefile"), File(f"{folder}/"))

    def timed(download):
        with tempfile.TemporaryDirectory() as folder:
            started, cpu = time.perf_counter(), time.process_time()
            download(folder)
            spent = time.perf_counter() - started, time.process_time() - cpu
            assert sum(path.stat().st_size for path in Path(folder).iterdir()) == FILES * SIZE
            return spent

    timed(provider)  # loads its modules
    runs = [{download: timed(download) for download in (one_by_one, provider)} for _ in range(RUNS)]
    medians = {}
    for download in runs[0]:
        medians[download], cpu = map(statistics.median, zip(*(run[download] for run in runs), strict=True))
        print(f"{download.__name__:12}{medians[download]:6.2f} s, with {cpu:.2f} s of CPU")
    print(f"{medians[one_by_one] / medians[provider]:.1f} times faster")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(OFFLINE, AIRFLOW_HOME=home, AIRFLOW__LOGGING__LOGGING_LEVEL="WARNING")
        main()
