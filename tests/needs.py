"""Parts that tests need from the machine."""

import os

import pytest


def need(found, what):
    """Return ``found``. Without it the test fails in CI, and elsewhere is left out with its reason."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing")
    return found
