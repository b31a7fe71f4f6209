"""The entry point through which Airflow discovers the provider."""

from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import yaml

# Airflow's release tooling reads these; its schema for installed providers does not have them.
_RELEASE_KEYS = ("state", "lifecycle", "source-date-epoch")


def get_provider_info() -> dict[str, Any]:
    """Return the contents of ``provider.yaml``."""
    text = Path(__file__).with_name("provider.yaml").read_text(encoding="utf-8")
    info = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    # Airflow gives a contested type to the first provider by name, which would take it from its owner.
    if list(distributions(name="apache-airflow-providers-salesforce")):
        info["connection-types"] = [
            entry for entry in info["connection-types"] if entry["connection-type"] != "salesforce"
        ]
    return {key: value for key, value in info.items() if key not in _RELEASE_KEYS}
