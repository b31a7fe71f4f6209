"""
Sends Salesforce rows of 14 fields to S3 as JSON lines, and shows that memory doesn't grow with their number.

    python -m tests.benchmarks.salesforce_to_s3 [--profile]

The peer is the least that simple-salesforce needs for the job: its Bulk 2.0 pages, row by row through ``csv``
and ``json``, untyped. Each run is a fresh process, imports excluded. The fakes run in this one, on the same
cores, so CPU seconds say more than elapsed ones.
"""

import cProfile
import csv
import io
import json
import logging
import multiprocessing
import os
import pstats
import sys
import tempfile
import time
from datetime import date, timedelta
from decimal import Decimal
from functools import cache
from pathlib import Path

from tests.fakes.detour import Detour
from tests.fakes.salesforce import FakeSalesforce, new_rsa_pem
from tests.offline import OFFLINE

PAGE = 50_000
FIELDS = {
    "Name": "string",
    "Email": "email",
    "Phone": "phone",
    "Grade__c": "picklist",
    "Notes__c": "textarea",
}
FIELDS |= {"Birthdate": "date", "CreatedDate": "datetime", "Credits__c": "int", "Gpa__c": "double"}
FIELDS |= {"Balance__c": "currency", "Active__c": "boolean"}


class LargeOrg(FakeSalesforce):
    """Serves one page of records over and over, so that the fake costs next to nothing."""

    def __init__(self):
        super().__init__(new_rsa_pem())
        self.page_size, self.count = PAGE, 0
        contacts = self.add_object("Contact", **FIELDS)
        for n in range(PAGE):
            contacts.insert(
                Name=f"Zoë Núñez {n}",
                Email=f"student{n}@example.org",
                Phone=f"0{n:09d}",
                Grade__c=f"{n % 13:02d}",
                Notes__c=None if n % 5 else 'Moved, said "later"\nCall back',
                Birthdate=date(2010, 1, 1) + timedelta(n % 3000),
                CreatedDate=self.now - timedelta(seconds=n),
                Credits__c=n % 40,
                Gpa__c=n % 400 / 100,
                Balance__c=Decimal(n) / 100,
                Active__c=n % 2 == 0,
            )
        self._page = cache(lambda header: FakeSalesforce.page_text(self, header, self._rows(header)))

    def _rows(self, header):
        return super().job_rows(self.objects["contact"].records, header)

    def job_rows(self, records, header):
        self._page(tuple(header))
        return range(self.count)

    def page_text(self, header, rows):
        return self._page(tuple(header))


def ours():
    import airflow_provider_edu.core.exporting
    import airflow_provider_edu.core.salesforce.query
    import airflow_provider_edu.core.stores.s3  # noqa: F401
    from airflow_provider_edu.transfers.salesforce_to_s3 import SalesforceToS3Operator

    operator = SalesforceToS3Operator(task_id="t", object_type="Contact", s3_bucket="lake", s3_key="out")
    return lambda: operator.execute({})


def peer():
    from airflow.providers.amazon.aws.hooks.s3 import S3Hook
    from simple_salesforce import Salesforce

    def run():
        org = Salesforce(**json.loads(os.environ["AIRFLOW_CONN_SALESFORCE_DEFAULT"])["extra"])
        names = ", ".join(field["name"] for field in org.Contact.describe()["fields"])
        with tempfile.NamedTemporaryFile("w") as file:
            for page in org.bulk2.Contact.query(f"SELECT {names} FROM Contact", wait=0):
                file.writelines(f"{json.dumps(row)}\n" for row in csv.DictReader(io.StringIO(page)))
            file.flush()
            S3Hook().load_file(file.name, "out", "lake", replace=True)

    return run


def measure(prepare, profile):
    run = prepare()
    before, elapsed, cpu = peak_mb(), time.perf_counter(), time.process_time()
    if profile:
        with cProfile.Profile() as profiler:
            run()
        pstats.Stats(profiler).sort_stats("tottime").print_stats(14)
    else:
        run()
    return time.perf_counter() - elapsed, time.process_time() - cpu, before, peak_mb()


def peak_mb():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


def main(folder):
    import boto3
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    endpoint = f"http://127.0.0.1:{moto.get_host_and_port()[1]}"
    s3 = boto3.client("s3", endpoint_url=endpoint)
    s3.create_bucket(Bucket="lake")
    profile = "--profile" in sys.argv
    runs = [(ours, 250_000), (ours, 1_000_000), (ours, 3_000_000), (peer, 1_000_000)]
    with Detour(folder) as detour, LargeOrg() as org:
        detour.ports["salesforce.com"] = org.port
        os.environ.update(
            detour.env,
            AIRFLOW_CONN_SALESFORCE_DEFAULT=json.dumps(org.fields),
            AIRFLOW_CONN_AWS_DEFAULT=json.dumps({"conn_type": "aws", "extra": {"endpoint_url": endpoint}}),
        )
        org.job_rows([], [field["name"] for field in org.objects["contact"].fields.values()])
        for contender, org.count in runs[1:2] if profile else runs:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                elapsed, cpu, before, peak = pool.apply(measure, (contender, profile))
            chunks = s3.get_object(Bucket="lake", Key="out")["Body"].iter_chunks(1 << 20)
            assert sum(chunk.count(b"\n") for chunk in chunks) == org.count
            s3.delete_object(Bucket="lake", Key="out")
            print(
                f"{contender.__name__}: {org.count:>9,} rows, {elapsed:5.1f} s, {cpu:5.1f} CPU s, "
                f"peak {peak:.0f} MB ({before:.0f} MB after imports)"
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(OFFLINE, AIRFLOW_HOME=home, AIRFLOW__LOGGING__LOGGING_LEVEL="ERROR")
        main(Path(home))
