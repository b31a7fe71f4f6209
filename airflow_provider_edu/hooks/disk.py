"""Writes local files so that each gets its name only when it is complete."""

import hashlib
import os
import posixpath
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from airflow_provider_edu.exceptions import AccessDeniedError, NotFoundError, ServiceError

PARTIAL_SUFFIX = ".edu-partial"


def partial_path(path: str) -> str:
    """Name the draft of a file. Each attempt uses the same name, and so clears what a killed one left."""
    folder, name = posixpath.split(path)
    digest = hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()[:20]
    return posixpath.join(folder, f".{digest}{PARTIAL_SUFFIX}")


@contextmanager
def drafting(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, and give the file its name if the block ends without an error."""
    # The folder's name is fixed, so that a killed attempt's draft is found. The draft's name is not,
    # so that of two writers at once neither can publish the other's half.
    folder = Path(partial_path(os.fspath(path)))
    draft = folder / (uuid.uuid4().hex + Path(path).suffix[:16])
    with disk_errors(path):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
        with disk_errors(path):
            with draft.open("rb") as stream:
                os.fsync(stream)  # the source may be deleted next
            draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink(missing_ok=True)
            folder.rmdir()


@contextmanager
def disk_errors(path: object) -> Iterator[None]:
    """Turn the operating system's errors into the provider's."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError) as error:
        raise NotFoundError(f"{path}: {error.strerror}") from None
    except PermissionError:
        raise AccessDeniedError(f"{path}: permission denied") from None
    except OSError as error:
        raise ServiceError(f"{path}: {error.strerror or type(error).__name__}") from None
