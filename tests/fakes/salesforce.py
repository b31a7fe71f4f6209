"""A Salesforce org: its logins, descriptions, REST queries and Bulk 2.0 query jobs."""

import base64
import csv
import gzip
import io
import json
import re
import uuid
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from email.utils import format_datetime

import jwt
import msgspec
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

from tests.fakes.http import FakeServer, Response

HOST = "acme.my.salesforce.com"
KEY, SECRET = "consumer-key", "marker-consumer-secret"
USER, PASSWORD, SECURITY_TOKEN = "etl@acme.example", "marker-password", "marker-security-token"

_SOQL = re.compile(r"SELECT (?P<items>.+) FROM (?P<object>\w+)(?: (?!WHERE|GROUP)(?P<alias>\w+))?"
                   r"(?: WHERE (?P<where>.+?))?(?: GROUP BY (?P<group>\w+))?$", re.I)  # fmt: skip
_encode = msgspec.json.Encoder(decimal_format="number").encode


def new_rsa_pem():
    key = rsa.generate_private_key(65537, 2048)
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()


class Refusal(Exception):
    def __init__(self, status, code, message):
        self.response = Response(status, [{"errorCode": code, "message": message}])


@dataclass
class SObject:
    name: str
    org: "FakeSalesforce"
    fields: dict = field(default_factory=dict)
    records: list = field(default_factory=list)
    bulk: bool = True

    def add_field(self, name, type="string", length=0, **more):
        length = length or {"string": 80, "id": 18, "reference": 18}.get(type, 0)
        self.fields[name.lower()] = {
            "name": name,
            "type": type,
            "length": length,
            "byteLength": 3 * length,
            "compoundFieldName": "Name" if name == "Name" else None,
            "relationshipName": None,
            "referenceTo": [],
            **more,
        }

    def insert(self, **values):
        record = {"Id": f"003{len(self.records):015d}", "IsDeleted": False}
        self.records.append(record)
        return self.update(record, **values)

    def update(self, record, **values):
        record.update({"SystemModstamp": self.org.now, **values})
        return record


@dataclass
class Job:
    id: str
    soql: str
    header: list
    rows: object  # anything with a length and slices
    polls_left: int
    state: str = "UploadComplete"


class FakeSalesforce(FakeServer):
    def __init__(self, private_key):
        super().__init__()
        self._public_key = load_pem_private_key(private_key.encode(), None).public_key()
        common = {"conn_type": "salesforce"}
        self.fields = common | {
            "extra": {"domain": "acme.my", "consumer_key": KEY, "consumer_secret": SECRET}
        }
        self.jwt_fields = common | {"login": USER, "extra": {"consumer_key": KEY, "private_key": private_key}}
        self.reset()

        class OnOrgClock(self._server.RequestHandlerClass):
            def date_time_string(handler):
                return format_datetime(self.now, usegmt=True)

        self._server.RequestHandlerClass = OnOrgClock

    def reset(self):
        super().reset()
        self.objects, self.jobs, self.tokens, self.logins, self._cursors = {}, {}, set(), [], {}
        self.now = datetime(2026, 3, 1, 8, tzinfo=UTC)
        self.page_size = 2  # of REST and Bulk replies
        self.polls_needed = 0  # before a job ends
        self.job_outcome = "JobComplete"
        self.lose_rows = 0  # left out of the last page, though counted
        # Unconfirmed either way.
        self.compress = self.reverse_columns = False

    def add_object(self, name, **types):
        """Add an object with the system fields, and these as ``name=type`` or ``name=(type, length)``."""
        sobject = self.objects[name.lower()] = SObject(name, self)
        for field_name, kind in {
            "Id": "id",
            "IsDeleted": "boolean",
            **types,
            "SystemModstamp": "datetime",
        }.items():
            sobject.add_field(field_name, *([kind] if isinstance(kind, str) else kind))
        return sobject

    def advance(self, **duration):
        self.now += timedelta(**duration)

    def respond(self, request):
        try:
            with self.lock:
                return self._route(request)
        except Refusal as refusal:
            return refusal.response

    def _route(self, request):
        if request.path == "/services/oauth2/token":
            return self._oauth_login(request)
        if request.path.startswith("/services/Soap/u/"):
            return self._soap_login(request)
        if request.headers.get("Authorization", "").removeprefix("Bearer ") not in self.tokens:
            raise Refusal(401, "INVALID_SESSION_ID", "Session expired or invalid")
        match request.method, request.path.rstrip("/").split("/")[4:]:
            case "GET", []:
                return Response(body={"sobjects": f"{request.path}sobjects"})
            case "GET", ["sobjects", name, "describe"]:
                if name.lower() not in self.objects:
                    raise Refusal(404, "NOT_FOUND", "The requested resource does not exist")
                sobject = self.objects[name.lower()]
                return Response(body={"name": sobject.name, "fields": list(sobject.fields.values())})
            case "GET", ["query" | "queryAll" as operation]:
                if len(request.target) > 16_384:
                    return Response(414, "URI Too Long")
                return self._rest_query(request.query["q"], operation)
            case "GET", ["query", cursor]:
                return Response(body=_encode(self._rest_page(*self._cursors[cursor])))
            case "POST", ["jobs", "query"]:
                return self._create_job(**request.json())
            case method, ["jobs", "query", job_id, *rest] if job_id in self.jobs:
                job = self.jobs[job_id]
                return self._results(job, request.query) if rest else self._job(job, method)
        raise Refusal(404, "NOT_FOUND", "The requested resource does not exist")

    # Logins

    def _grant(self, kind):
        self.logins.append(kind)
        self.tokens.add(token := f"00D!marker-token-{uuid.uuid4().hex}")
        return token

    def _oauth_login(self, request):
        form = request.form()
        kind = form["grant_type"].rpartition(":")[2]
        if kind == "client_credentials":
            basic = "Basic " + base64.b64encode(f"{KEY}:{SECRET}".encode()).decode()
            valid = request.headers["Authorization"] == basic and request.headers["Host"] == HOST
        elif kind == "password":
            given = [form.get(name) for name in ("client_id", "client_secret", "username", "password")]
            valid = given == [KEY, SECRET, USER, PASSWORD + SECURITY_TOKEN]
        else:
            audience = ["https://login.salesforce.com", "https://test.salesforce.com", f"https://{HOST}"]
            try:
                valid = jwt.decode(
                    form["assertion"],
                    self._public_key,
                    ["RS256"],
                    audience=audience,
                    issuer=KEY,
                    subject=USER,
                )
            except jwt.InvalidTokenError:
                valid = False
        if not valid:
            return Response(400, {"error": "invalid_grant", "error_description": "authentication failure"})
        return Response(body={"access_token": self._grant(kind), "instance_url": f"https://{HOST}"})

    def _soap_login(self, request):
        if (
            float(request.path.rpartition("/")[2]) >= 65
            or f">{PASSWORD}{SECURITY_TOKEN}<" not in request.body.decode()
        ):
            fault = "<sf:exceptionCode>INVALID_LOGIN</sf:exceptionCode><sf:exceptionMessage>Invalid username or password</sf:exceptionMessage>"  # noqa: E501
            return Response(500, f'<fault xmlns:sf="urn:fault">{fault}</fault>', {"Content-Type": "text/xml"})
        result = f"<sessionId>{self._grant('soap')}</sessionId><serverUrl>https://{HOST}/services</serverUrl>"
        return Response(body=f"<result>{result}</result>")

    # SOQL

    def _select(self, soql, operation):
        """Return a query's object, its select list and the records that it matches."""
        if not (query := _SOQL.match(" ".join(soql.split()))):
            raise Refusal(400, "MALFORMED_QUERY", f"\n{soql}\n^\nERROR at Row:1:Column:1\nunexpected token")
        sobject = self.objects[query["object"].lower()]
        items = [
            item.removeprefix(f"{query['alias']}.") for item in re.split(r", ?(?![^(]*\))", query["items"])
        ]
        if items == ["FIELDS(STANDARD)"]:
            items = [spec["name"] for spec in sobject.fields.values()]
        for item in items:
            if "(" not in item:
                self._path(sobject, item, soql)
        records = [record for record in sobject.records if operation == "queryAll" or not record["IsDeleted"]]
        if query["where"]:
            name, operator, literal = query["where"].split(" ", 2)
            if operator == "=":
                records = [record for record in records if record.get(name) == literal.strip("'")]
            else:
                since = datetime.strptime(literal, "%Y-%m-%dT%H:%M:%SZ").replace(tzinfo=UTC)
                records = [record for record in records if record[name] >= since]
        return sobject, items, records, query["group"]

    def _path(self, sobject, item, soql=""):
        """Return the parts of a field's path as Salesforce spells them, and its description."""
        head, _, rest = item.lower().partition(".")
        for spec in sobject.fields.values():
            if rest and (spec["relationshipName"] or "").lower() == head:
                parts, found = self._path(self.objects[spec["referenceTo"][0].lower()], rest, soql)
                return [spec["relationshipName"], *parts], found
            if not rest and spec["name"].lower() == head:
                return [spec["name"]], spec
        raise Refusal(400, "INVALID_FIELD", f"\n{soql}\n^\nERROR at Row:1:Column:8\nNo such column '{item}'")

    # REST. A record holds its parents and children under their relationships' names.

    def _rest_query(self, soql, operation):
        sobject, items, records, group = self._select(soql, operation)
        if items == ["COUNT()"]:
            return Response(body={"totalSize": len(records), "done": True, "records": []})
        if not group:
            return Response(body=_encode(self._rest_page([self._record(sobject, items, r) for r in records])))
        values = [record.get(group) for record in records]
        counts = [
            {"attributes": {"type": "AggregateResult"}, group: value, "expr0": values.count(value)}
            for value in dict.fromkeys(values)
        ]
        return Response(body={"totalSize": len(counts), "done": True, "records": counts})

    def _record(self, sobject, items, record):
        result = {"attributes": {"type": sobject.name}}
        for item in items:
            if child := re.fullmatch(r"\(SELECT (\w+) FROM (\w+)\)", item):
                rows = [{"attributes": {}, child[1]: row[child[1]]} for row in record.get(child[2], [])]
                result[child[2]] = self._rest_page(rows) if rows else None
                continue
            *parents, name = self._path(sobject, item)[0]
            source, target = record, result
            for parent in parents:
                source = source.get(parent)
                target = target.setdefault(parent, source and {"attributes": {}})
                if not source:
                    break
            else:
                target[name] = _spell(source.get(name), "+0000")
        return result

    def _rest_page(self, records, start=0):
        end = start + self.page_size
        page = {"totalSize": len(records), "done": end >= len(records), "records": records[start:end]}
        if page["done"]:
            del page["records"][len(page["records"]) - self.lose_rows :]
        else:
            self._cursors[cursor := uuid.uuid4().hex] = records, end
            page["nextRecordsUrl"] = f"/services/data/v62.0/query/{cursor}"
        return page

    # Bulk 2.0

    def _create_job(self, query, operation, **formats):
        sobject, items, records, group = self._select(query, operation)
        if not sobject.bulk:
            raise Refusal(400, "INVALIDENTITY", f"Entity '{sobject.name}' is not supported by the Bulk API.")
        if group or "(" in query:
            raise Refusal(400, "API_ERROR", "Aggregate Relationships not supported in Bulk V2 Query")
        paths = [self._path(sobject, item) for item in items][:: -1 if self.reverse_columns else 1]
        if any(spec["type"] in ("address", "location", "base64") for _, spec in paths):
            raise Refusal(400, "API_ERROR", "Selecting compound data not supported in Bulk Query")
        header = [".".join(parts) for parts, _ in paths]
        job = Job(
            f"750{len(self.jobs):015d}", query, header, self.job_rows(records, header), self.polls_needed
        )
        self.jobs[job.id] = job
        return Response(body={"id": job.id, "state": job.state})

    def job_rows(self, records, header):
        return [[_cell(record, name) for name in header] for record in records]

    def _job(self, job, method):
        running = job.state in ("UploadComplete", "InProgress")
        if method == "PATCH":
            if not running:
                raise Refusal(400, "INVALIDJOBSTATE", "Aborting already Completed Job not allowed")
            job.state = "Aborted"
        elif running:
            job.state = "InProgress" if job.polls_left else self.job_outcome
            job.polls_left -= 1
        failure = {"errorMessage": "QUERY_TIMEOUT : too slow"} if job.state == "Failed" else {}
        return Response(
            body={"id": job.id, "state": job.state, "numberRecordsProcessed": len(job.rows), **failure}
        )

    def _results(self, job, query):
        if job.state != "JobComplete":
            raise Refusal(400, "INVALIDJOBSTATE", "The job is not complete")
        start = int(query.get("locator", 0))
        end = min(start + self.page_size, start + int(query.get("maxRecords", self.page_size)), len(job.rows))
        last = end == len(job.rows)
        body = self.page_text(job.header, job.rows[start : end - self.lose_rows * last]).encode()
        headers = {"Sforce-Locator": "null" if last else str(end), "Sforce-NumberOfRecords": str(end - start)}
        if self.compress:
            body, headers["Content-Encoding"] = gzip.compress(body, 1), "gzip"
        return Response(body=body, headers=headers)

    def page_text(self, header, rows):
        text = io.StringIO()
        csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows([header, *rows])
        return text.getvalue()


def _spell(value, utc):
    if isinstance(value, datetime):
        return value.replace(tzinfo=None).isoformat(timespec="milliseconds") + utc
    if isinstance(value, time):
        return value.isoformat(timespec="milliseconds") + "Z"
    return value.isoformat() if isinstance(value, date) else value


def _cell(record, path):
    for name in path.split("."):
        record = (record or {}).get(name)
    value = _spell(record, "Z")
    return "" if value is None else str(value) if isinstance(value, str | Decimal) else json.dumps(value)
