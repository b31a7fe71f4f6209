"""Private keys, in the shapes in which they reach a connection."""

import base64
import re
import textwrap
from pathlib import Path

from airflow.sdk.log import mask_secret

from airflow_provider_edu.exceptions import ConfigurationError

_PEM = re.compile(r"-----BEGIN ((?:[A-Z]+ )?PRIVATE KEY)-----([A-Za-z0-9+/=\s]+)-----END \1-----")


def private_key_pem(key: str, origin: str) -> str:
    """
    Return a private key as well-formed PEM, and mask it in logs.

    :param key: PEM or base64 PEM. A form may have turned its line breaks into spaces or ``\\n``.
    :param origin: Where the key came from, for the error.
    """
    found = _PEM.search(re.sub(r"\\[rn]", " ", key if "-----" in key else _unwrap(key)))
    if not found:
        raise ConfigurationError(
            f"{origin} is not a private key. Give it whole, from -----BEGIN to -----END, or in base64."
        )
    label, lines = found[1], textwrap.wrap("".join(found[2].split()), 64)
    # Line by line, since a log may spell the line breaks in any way.
    mask_secret([key, *(line for line in lines if len(line) > 16)])
    return "\n".join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----\n"])


def read_key_file(path: str, origin: str) -> str:
    """
    Return the text of a key file.

    :param path: The file. It stays out of the error, since people paste the key itself here.
    :param origin: Where the path came from, for the error.
    """
    try:
        return Path(path).expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigurationError(f"{origin} names a file that can't be read: {error.strerror}") from None
    except ValueError:
        raise ConfigurationError(f"{origin} names a file that is not text") from None


def _unwrap(key: str) -> str:
    try:
        return base64.b64decode(key).decode("ascii")
    except ValueError:
        return ""
