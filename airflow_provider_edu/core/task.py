"""What the core needs to know about the task that calls it."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any


def load_id(context: Mapping[str, Any]) -> str:
    """
    Return an id that every try of one task instance shares, and no other run has.

    Run ids can be used again once a run is deleted, and then its loads still count as done.
    """
    ti = context["ti"]
    map_index = -1 if ti.map_index is None else ti.map_index
    return hashlib.sha256(json.dumps([ti.dag_id, ti.run_id, ti.task_id, map_index]).encode()).hexdigest()[:32]
