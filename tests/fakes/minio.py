"""A real, throwaway S3 server that, unlike moto, is fast and checks signatures."""

import shutil
import subprocess
import tempfile
from contextlib import contextmanager

import boto3
from botocore.config import Config

from tests.fakes.openssh import running
from tests.offline import free_port


def minio_program():
    """MinIO's program, or None. conda-forge has it as ``minio-server``."""
    return shutil.which("minio")


@contextmanager
def minio_server(bucket="bucket"):
    """Yield the fields of an AWS connection whose ``schema`` names an empty bucket."""
    login, password, port = "district", "aws-secret", free_port()
    with tempfile.TemporaryDirectory(prefix="edu-minio-") as folder:
        settings = {
            "HOME": folder,
            "MINIO_ROOT_USER": login,
            "MINIO_ROOT_PASSWORD": password,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        command = [minio_program(), "server", "--address", f"127.0.0.1:{port}", f"{folder}/data"]
        with running(command, port, env=settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
            extra = {"endpoint_url": f"http://127.0.0.1:{port}", "region_name": "us-east-1"}
            keys = {"aws_access_key_id": login, "aws_secret_access_key": password}
            patient = Config(retries={"total_max_attempts": 10})  # Its port opens before it is ready.
            boto3.client("s3", config=patient, **keys, **extra).create_bucket(Bucket=bucket)
            yield {"conn_type": "aws", "login": login, "password": password, "schema": bucket, "extra": extra}
