"""
A ShareFile account: OAuth and the v3 API on one port, storage on another.

What ShareFile's documentation leaves open is an attribute that a test can set either way.
"""

import hashlib
import itertools
import re
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import quote

from tests.fakes.http import FakeServer, Response

MODELS = "ShareFile.Api.Models."
CREDENTIALS = {
    "username": "etl@district.example",
    "password": "sharefile-password-marker",
    "client_id": "sharefile-client",
    "client_secret": "sharefile-client-secret-marker",
}


def md5(data):
    return hashlib.md5(data).hexdigest()


def new_id(prefix):
    return prefix + uuid.uuid4().hex


@dataclass(eq=False)
class Item:
    kind: str
    name: str
    parent: "Item | None" = field(default=None, repr=False)
    data: bytes = field(default=b"", repr=False)
    created: datetime = field(default_factory=lambda: datetime.now(UTC))
    id: str = field(default_factory=lambda: new_id("it"))
    #: Each lower-cased name's versions, oldest first.
    versions: "dict[str, list[Item]]" = field(default_factory=dict, repr=False)
    denied: bool = False
    file_name: str | None = None  # where it differs from the name on display

    def children(self):
        return [self.versions[name][-1] for name in sorted(self.versions)]

    def find(self, path):
        item = self
        for name in filter(None, path.lower().split("/")):
            if name not in item.versions:
                return None
            item = item.versions[name][-1]
        return item


class Refusal(Exception):
    def __init__(self, status, code, text):
        self.response = Response(status, {"code": code, "message": {"lang": "en-US", "value": text}})


class FakeSharefile(FakeServer):
    def __init__(self):
        super().__init__()
        self.storage = _Storage(self)
        self.reset()

    def __enter__(self):
        self.storage.__enter__()
        return super().__enter__()

    def __exit__(self, *error):
        self.storage.__exit__(*error)
        super().__exit__(*error)

    def reset(self):
        super().reset()
        self.storage.reset()
        self.root = Item("Folder", "Shared Folders")
        self.items = {self.root.id: self.root}
        self.tokens, self.refresh_tokens, self.operations = set(), set(), {}
        self.storage_url = self.storage.url
        self.page_sizes = itertools.repeat(1000)
        self.next_link = "odata.nextLink"  # or "odata.nextlink", or None
        self.counts_page_only = False
        self.ignores_skip = False
        self.tells_hashes = True
        self.keeps_versions = True
        self.upload_method = None  # overrules what the client asks for
        self.copy_states = None  # the states that a copy between zones goes through

    @property
    def fields(self):
        """A connection to this account."""
        return {
            "conn_type": "sharefile",
            "host": f"{self.url}/sf/v3",
            "schema": f"{self.url}/oauth/token",
            "login": CREDENTIALS["username"],
            "password": CREDENTIALS["password"],
            "extra": {name: CREDENTIALS[name] for name in ("client_id", "client_secret")},
        }

    # The account, as a test sets it up and inspects it

    def folder(self, path):
        with self.lock:
            folder = self.root
            for name in filter(None, path.split("/")):
                folder = folder.find(name) or self.add(Item("Folder", name, folder))
            return folder

    def put(self, path, data=b"", modified=None):
        """Upload a file, or a new version of it."""
        folder, _, name = path.rpartition("/")
        item = Item("File", name, self.folder(folder), data.encode() if isinstance(data, str) else data)
        item.created = modified or item.created
        return self.add(item)

    def get(self, path):
        return self.root.find(path).data

    def paths(self, folder=None):
        """The path of every file, without a leading slash."""
        found = []
        for item in (folder or self.root).children():
            if item.kind == "File":
                found.append(item.name)
            found += [f"{item.name}/{path}" for path in self.paths(item)]
        return sorted(found)

    def add(self, item):
        with self.lock:
            older = item.parent.find(item.name) if "/" not in item.name else None
            if older and not self.keeps_versions:
                self.remove(older)
            item.parent.versions.setdefault(item.name.lower(), []).append(item)
            self.items[item.id] = item
            return item

    def remove(self, item, single_version=False):
        with self.lock:
            versions = item.parent.versions[item.name.lower()]
            for version in [item] if single_version else list(versions):
                versions.remove(version)
                del self.items[version.id]
            if not versions:
                del item.parent.versions[item.name.lower()]

    def logins(self):
        return [request.form()["grant_type"] for request in self.requests if request.path == "/oauth/token"]

    # The wire

    def respond(self, request):
        with self.lock:
            try:
                return self._token(request.form()) if request.path == "/oauth/token" else self._api(request)
            except Refusal as refusal:
                return refusal.response

    def _token(self, form):
        refreshing = form.get("grant_type") == "refresh_token"
        needed = ("client_id", "client_secret") if refreshing else CREDENTIALS
        granted = (
            form.get("refresh_token") in self.refresh_tokens
            if refreshing
            else form.get("grant_type") == "password"
        )
        if not granted or any(form.get(name) != CREDENTIALS[name] for name in needed):
            return Response(400, {"error": "invalid_grant", "error_description": "invalid credentials"})
        access, refresh = new_id("access-marker-"), new_id("refresh-marker-")
        self.tokens.add(access)
        self.refresh_tokens.discard(form.get("refresh_token"))
        self.refresh_tokens.add(refresh)
        account = {"subdomain": "acme", "apicp": "api.invalid", "appcp": "app.invalid", "expires_in": 28800}
        return Response(body={"access_token": access, "refresh_token": refresh, **account})

    def _api(self, request):
        route = re.fullmatch(r"/sf/v3/(\w+)(?:\((.*)\))?(?:/(\w+))?", request.path)
        if not route:
            return Response(404, "<html>No such page</html>")
        if request.headers.get("Authorization", "").removeprefix("Bearer ") not in self.tokens:
            raise Refusal(401, "Unauthorized", "Invalid session")
        entity, key, action = route.groups()
        if entity == "Users":
            return Response(body={"Id": key, "Email": CREDENTIALS["username"]})
        if entity == "AsyncOperations":
            return self._operation(key)
        item = self.root if key in (None, "allshared") else self._reach(self.items.get(key))
        return getattr(self, f"_{request.method}_{action or 'item'}".lower())(item, request)

    def _reach(self, item):
        if item is None:
            raise Refusal(404, "NotFound", "Item not found")
        if item.denied:
            raise Refusal(403, "Forbidden", "You do not have permission")
        if item.parent:
            self._reach(item.parent)
        return item

    def _describe(self, item):
        fields = {
            "odata.type": MODELS + item.kind,
            "Id": item.id,
            "Name": item.name,
            "FileName": item.file_name or item.name,
            "FileSizeBytes": len(item.data),
            # The fraction has any length, or is missing.
            "CreationDate": f"{item.created.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%f}".rstrip("0").rstrip(".")
            + "Z",
        }
        if item.kind == "File" and self.tells_hashes:
            fields["Hash"] = md5(item.data)
        return fields

    def _get_item(self, item, request):
        return Response(body=self._describe(item))

    def _get_bypath(self, item, request):
        return Response(body=self._describe(self._reach(item.find(request.query["path"]))))

    def _get_children(self, item, request):
        if item.kind == "SymbolicLink":
            return Response(302, headers={"Location": f"{self.storage_url}/connector"})
        return self._page(item.children(), self._describe, request)

    def _get_accesscontrols(self, item, request):
        return self._page(
            ["owner", "guest"], lambda who: {"Principal": {"Id": who}, "IsOwner": who == "owner"}, request
        )

    def _page(self, rows, describe, request):
        skip = 0 if self.ignores_skip else int(request.query.get("$skip", 0))
        size = min(next(self.page_sizes), int(request.query.get("$top", 100)))
        page = [describe(row) for row in rows[skip : skip + size]]
        feed = {"odata.count": len(page if self.counts_page_only else rows), "value": page}
        if self.next_link:
            feed[self.next_link] = f"{self.url}{quote(request.path)}?$top=1000&$skip={skip + len(page)}"
        return Response(body=feed)

    def _post_folder(self, parent, request):
        name = request.json()["Name"]
        if parent.find(name):
            raise Refusal(409, "Conflict", "The name is in use")
        return Response(body=self._describe(self.add(Item("Folder", name, parent))))

    def _delete_item(self, item, request):
        self.remove(item, single_version=request.query.get("singleversion") == "true")
        return Response(204)

    def _post_copy(self, item, request):
        copy = Item(item.kind, item.name, self._reach(self.items.get(request.query["targetid"])), item.data)
        if not self.copy_states:
            return Response(body=self._describe(self.add(copy)))
        self.operations[copy.id] = (list(self.copy_states), copy)
        return self._operation(copy.id)

    def _operation(self, key):
        states, copy = self.operations[key]
        state = states.pop(0)
        if state == "Success":
            self.add(copy)
        return Response(body={"odata.type": MODELS + "AsyncOperation", "Id": key, "State": state})

    def _get_download(self, item, request):
        url = f"{self.storage_url}/download?ticket={self.storage.ticket(item)}"
        if request.query.get("redirect") == "false":
            return Response(body={"DownloadUrl": url})
        return Response(302, headers={"Location": url})

    def _post_upload2(self, folder, request):
        wanted = request.json()
        method = self.upload_method or wanted["Method"]
        ticket = self.storage.ticket(_Upload(folder, wanted["FileName"], wanted["FileSize"], method))
        return Response(
            body={
                "Method": method.title(),
                "ChunkUri": f"{self.storage_url}/upload?ticket={ticket}",
                "FinishUri": f"{self.storage_url}/finish?ticket={ticket}",
                "MaxNumberOfThreads": 4,
            }
        )


@dataclass
class _Upload:
    folder: Item
    name: str
    size: int
    method: str
    chunks: dict = field(default_factory=dict)


class _Storage(FakeServer):
    """Its URLs authorise themselves. A download URL works once, and failures come with HTTP 200."""

    def __init__(self, account):
        super().__init__()
        self.account = account

    def reset(self):
        super().reset()
        self.tickets = {}
        self.honours_ranges = True
        self.garbles = 0  # how many of the next files, in either direction, get a wrong first byte
        self.before_download = lambda item: None

    def ticket(self, subject):
        ticket = new_id("ticket-marker-")
        self.tickets[ticket] = subject
        return ticket

    def respond(self, request):
        ticket = request.query.get("ticket")
        if request.path == "/download":
            item = self.tickets.pop(ticket, None)
            return self._download(item, request) if item else Response(403)
        upload = self.tickets.get(ticket)
        if upload is None:
            return Response(body={"error": True, "errorMessage": "Invalid upload id", "errorCode": 605})
        if request.path == "/upload":
            if "Content-Length" not in request.headers:
                return Response(411)
            if upload.method != "standard" and request.query["hash"] != md5(request.body):
                return Response(body="ERROR:Chunk hash mismatch")
            if upload.method == "streamed" and int(request.query["index"]) > len(upload.chunks):
                return Response(body="ERROR:Chunk out of order")
            upload.chunks[int(request.query.get("byteOffset", 0))] = request.body
            if upload.method == "threaded" or (upload.method == "streamed" and "finish" not in request.query):
                return Response(body="true")
        return self._finish(self.tickets.pop(ticket), request)

    def _download(self, item, request):
        self.before_download(item)
        data = self._garbled(item.data)
        if self.honours_ranges and "Range" in request.headers:
            start = int(re.fullmatch(r"bytes=(\d+)-", request.headers["Range"])[1])
            if start >= len(data):
                return Response(416)
            return Response(
                206, data[start:], {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"}
            )
        return Response(body=data)

    def _finish(self, upload, request):
        data = b"".join(chunk for _, chunk in sorted(upload.chunks.items()))
        if len(data) != upload.size or request.query.get("filehash", md5(data)) != md5(data):
            return Response(body={"error": True, "errorMessage": "File hash mismatch", "errorCode": 400})
        item = self.account.add(Item("File", upload.name, upload.folder, self._garbled(data)))
        if "json" not in (request.query.get("fmt"), request.query.get("respformat")):
            return Response(body="OK")
        stored = {"id": item.id, "filename": item.name, "size": str(len(data)), "md5": md5(item.data)}
        return Response(body={"error": False, "value": [stored]})

    def _garbled(self, data):
        with self.lock:
            if not self.garbles:
                return data
            self.garbles -= 1
        return bytes([data[0] ^ 1]) + data[1:]
