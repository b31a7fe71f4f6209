"""Reads AWS Systems Manager's Parameter Store by path."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

from botocore import exceptions as aws

from airflow_provider_edu.exceptions import (
    AccessDeniedError,
    ConfigurationError,
    LoginError,
    ServiceError,
    TransientError,
)
from airflow_provider_edu.hooks.retrying import TRANSIENT_STATUSES, retry
from airflow_provider_edu.hooks.support.quiet import quietly

_ERRORS: dict[str, type[Exception]] = {
    "ThrottlingException": TransientError,
    "AccessDeniedException": AccessDeniedError,
    "UnrecognizedClientException": LoginError,
    "InvalidSignatureException": LoginError,
    "ExpiredTokenException": LoginError,
    "ValidationException": ConfigurationError,
}


class ParameterStore:
    """
    Needs only the permissions ``ssm:GetParametersByPath`` and, for what it reads, ``kms:Decrypt``.

    :param connect: Returns a boto3 ``ssm`` client. It is called at the first request.
    """

    def __init__(self, connect: Callable[[], Any]) -> None:
        self._connect = cache(connect)

    def names(self, path: str) -> list[str]:
        """Return the full name of every parameter below a path, decrypting none."""
        return [found["Name"] for found in self._parameters(path, Recursive=True, WithDecryption=False)]

    def read(self, folder: str) -> dict[str, str]:
        """Return the values directly in a folder, by the last part of their names."""
        parameters = self._parameters(folder, Recursive=False, WithDecryption=True)
        return {found["Name"].rpartition("/")[2]: found["Value"] for found in parameters}

    def _parameters(self, path: str, **options: Any) -> Iterator[dict[str, Any]]:
        while True:
            page = retry(partial(self._page, path, options))
            yield from page["Parameters"]
            if not page.get("NextToken"):  # Even an empty page may have a next one.
                return
            options["NextToken"] = page["NextToken"]

    def _page(self, path: str, options: dict[str, Any]) -> dict[str, Any]:
        what = f"Reading {path} in Parameter Store"
        try:
            with quietly():
                return self._connect().get_parameters_by_path(Path=path, MaxResults=10, **options)
        except aws.ClientError as error:
            code, status = (
                error.response["Error"]["Code"],
                error.response["ResponseMetadata"]["HTTPStatusCode"],
            )
            kind = _ERRORS.get(code, TransientError if status in TRANSIENT_STATUSES else ServiceError)
            # The message for a wrong signature quotes the request's headers.
            detail = (
                error.response["Error"]["Message"] if kind in (AccessDeniedError, ConfigurationError) else ""
            )
            raise kind(f"{what}: {code}. {detail}".strip()) from None
        except (aws.ConnectionError, aws.HTTPClientError) as error:
            raise TransientError(f"{what}: the connection failed ({type(error).__name__})") from None
        except (aws.NoCredentialsError, aws.NoRegionError, aws.ProfileNotFound) as error:
            raise ConfigurationError(f"{what}: {error}") from None
        except aws.BotoCoreError as error:
            raise ConfigurationError(f"{what}: {type(error).__name__}. Check the AWS settings") from None
