"""Agile Data Engine's Notify API. What its documentation leaves open is an attribute to set either way."""

import base64
import re
import uuid
from datetime import UTC, datetime
from urllib.parse import unquote

from tests.fakes.http import FakeServer, Response

KEY, SECRET = "ade-key", "ade-secret-marker"
ROUTE = re.compile(
    r"/notify-api/tenants/local/installations/local/environments/local"
    r"/source-systems/([^/]+)/source-entities/([^/]+)/manifests(?:/([^/]+))?(?:/(entries|notify))?"
)
UNSET = dict.fromkeys(("batch", "columns", "compression", "delim", "fullscanned", "skiph"))
DEFAULTS = UNSET | {"columns": [], "delim": "COMMA", "fullscanned": False, "skiph": 0}


class FakeAdeNotify(FakeServer):
    def __init__(self):
        super().__init__()
        self.reset()

    def reset(self):
        super().reset()
        self.manifests, self.entries, self.owners = {}, {}, {}
        self.refusal = 400  # the status for a write to a closed manifest, or a notify without entries
        self.second_notify = 200
        self.fills_defaults = False
        self.known_entities = None  # or a set of (system, entity)
        self.before = lambda request: None  # another writer, acting just before a request is served

    @property
    def fields(self):
        """A connection to this tenant."""
        return {"conn_type": "ade_notify", "host": self.url, "login": KEY, "password": SECRET}

    def create(self, system, entity, files=(), **fields):
        id_, now = str(uuid.uuid4()), f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}"
        unset = DEFAULTS if self.fills_defaults else UNSET
        self.manifests[id_] = {**unset, "id": id_, "state": "OPEN", "created": now, "modified": now, **fields}
        self.entries[id_] = [{"sourceFile": file, "batch": None} for file in files]
        self.owners[id_] = (system, entity)
        return id_

    def files(self, state=None):
        """The files of each manifest that has any, oldest manifest first."""
        return [
            [entry["sourceFile"] for entry in entries]
            for id_, entries in self.entries.items()
            if entries and state in (None, self.manifests[id_]["state"])
        ]

    def move(self, old, new):
        """Give every manifest in one state another, as a load or another writer does."""
        for manifest in self.manifests.values():
            if manifest["state"] == old:
                manifest["state"] = new

    def respond(self, request):
        route = ROUTE.fullmatch(request.target.partition("?")[0])
        if not route:
            return Response(404)
        if (
            request.headers["Authorization"]
            != "Basic " + base64.b64encode(f"{KEY}:{SECRET}".encode()).decode()
        ):
            return Response(401)
        owner, id_ = (unquote(route[1]), unquote(route[2])), route[3]
        with self.lock:
            self.before(request)
            if self.known_entities is not None and owner not in self.known_entities:
                return Response(404)
            if id_ is None:
                return self._collection(request, owner)
            if self.owners.get(id_) != owner:
                return Response(404)
            if route[4] == "notify":
                return self._notify(id_)
            return self._entries(request, id_) if route[4] else Response(body=self.manifests[id_])

    def _collection(self, request, owner):
        if request.method == "POST":
            if request.json().get("format") not in ("CSV", "JSON", "XML", "UNKNOWN"):
                return Response(400, {"message": "Unknown format"})
            return Response(201, self.manifests[self.create(*owner, **request.json())])
        return Response(
            body=[
                manifest
                for id_, manifest in sorted(self.manifests.items())  # in no useful order
                if self.owners[id_] == owner and request.query.get("state") in (None, manifest["state"])
            ]
        )

    def _entries(self, request, id_):
        if request.method == "GET":
            return Response(body=self.entries[id_])
        if self.manifests[id_]["state"] != "OPEN":
            return Response(self.refusal)
        sent = request.json() if request.method == "PUT" else [request.json()]
        added = [{"id": str(uuid.uuid4()), "batch": None, **entry} for entry in sent]
        self.entries[id_] = added if request.method == "PUT" else self.entries[id_] + added
        return Response(201, added if request.method == "PUT" else added[0])

    def _notify(self, id_):
        if self.manifests[id_]["state"] != "OPEN":
            return Response(self.second_notify)
        if not self.entries[id_]:
            return Response(self.refusal)
        self.manifests[id_]["state"] = "NOTIFIED"
        return Response()


def source(parameters=(), **attributes):
    """A source's configuration, for the entity ``sis/scores``."""
    return {
        "id": "sis/scores",
        "attributes": {"ade_source_system": "sis", "ade_source_entity": "scores", **attributes},
        "manifest_parameters": {"format": "CSV", **dict(parameters)},
    }
