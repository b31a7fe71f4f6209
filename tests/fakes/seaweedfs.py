"""A real, throwaway S3 server that, unlike moto, is fast and checks signatures and rights."""

import json
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import boto3

from tests.fakes.openssh import running
from tests.offline import free_port


def weed_program():
    """SeaweedFS's program, or None. conda-forge has it as ``seaweedfs``."""
    return shutil.which("weed")


@contextmanager
def seaweedfs_server(bucket="bucket"):
    """Yield the fields of an AWS connection whose ``schema`` names an empty bucket."""
    login, password = "district", "aws-secret"
    ports = {
        f"{part}.port{kind}": free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    with tempfile.TemporaryDirectory(prefix="edu-weed-") as folder:
        identity = {
            "name": login,
            "credentials": [{"accessKey": login, "secretKey": password}],
            "actions": ["Admin"],
        }
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        settings = {
            **ports,
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "s3.ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 2000,
            "volume.max": 50,
            "filer.localSocket": f"{folder}/filer.sock",
            "s3": "true",
            "s3.config": f"{folder}/s3.json",
            "s3.localSocket": f"{folder}/s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [weed_program(), "server", *(f"-{name}={value}" for name, value in settings.items())]
        with running(
            command, ports["s3.port"], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ):
            extra = {"endpoint_url": f"http://127.0.0.1:{ports['s3.port']}", "region_name": "us-east-1"}
            client = boto3.client("s3", aws_access_key_id=login, aws_secret_access_key=password, **extra)
            client.create_bucket(Bucket=bucket)
            client.put_object(Bucket=bucket, Key="first", Body=b"The first write makes the volumes." * 100)
            client.delete_object(Bucket=bucket, Key="first")
            yield {"conn_type": "aws", "login": login, "password": password, "schema": bucket, "extra": extra}
