"""Google's token endpoint and the parts of the Sheets API that the provider uses."""

import copy
import json
import re
import uuid
from dataclasses import dataclass, field

import jwt
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from tests.fakes.http import FakeServer, Response

ACCOUNT = "etl@district.iam.gserviceaccount.com"
USER_KEY = {
    "type": "authorized_user",
    "client_id": "client-id",
    "client_secret": "marker-client-secret",
    "refresh_token": "marker-refresh-token",
}


class Refusal(Exception):
    def __init__(self, code, status, message):
        self.response = Response(code, {"error": {"code": code, "status": status, "message": message}})


def _invalid(message):
    return Refusal(400, "INVALID_ARGUMENT", message)


@dataclass
class Sheet:
    id: int
    title: str
    cells: dict = field(default_factory=dict)  # text by (row, column), from 0
    rows: int = 1000
    columns: int = 26
    hidden: bool = False
    type: str = "GRID"

    @property
    def values(self):
        """The cells as the API gives them: without the blanks that end a row or the sheet."""
        grid = [[] for _ in range(max((row for row, _ in self.cells), default=-1) + 1)]
        for (row, column), text in sorted(self.cells.items()):
            grid[row] += [""] * (column - len(grid[row])) + [text]
        return grid

    def put(self, row, column, text):
        if row >= self.rows or column >= self.columns:
            raise _invalid("Attempting to write outside the grid")
        if len(text) > 50_000:
            raise _invalid("Your input contains more than the maximum of 50000 characters in a single cell.")
        self.cells.pop((row, column), None)
        if text:
            self.cells[row, column] = text

    def set(self, properties):
        grid = properties.get("gridProperties", {})
        self.rows, self.columns = grid.get("rowCount", self.rows), grid.get("columnCount", self.columns)
        self.title, self.hidden = properties.get("title", self.title), properties.get("hidden", self.hidden)
        self.cells = {
            at: text for at, text in self.cells.items() if at[0] < self.rows and at[1] < self.columns
        }


@dataclass
class Book:
    id: str
    title: str
    sheets: list
    role: str | None = "writer"  # or "reader", or None when it isn't shared

    @property
    def url(self):
        return f"https://docs.google.com/spreadsheets/d/{self.id}/edit"

    @property
    def values(self):
        return {sheet.title: sheet.values for sheet in self.sheets}


class FakeSheets(FakeServer):
    def __init__(self, private_key):
        super().__init__()
        self._public_key = load_pem_private_key(private_key.encode(), None).public_key()
        self.key = {
            "type": "service_account",
            "client_email": ACCOUNT,
            "private_key": private_key,
            "token_uri": "https://oauth2.googleapis.com/token",
        }
        self.fields = {"conn_type": "gsheets", "extra": {"keyfile_dict": json.dumps(self.key, indent=2)}}
        self.reset()

    def reset(self):
        super().reset()
        self.books, self.tokens = {}, set()

    def add_book(self, sheets, id=None, title="Survey"):
        """Add a spreadsheet from a mapping of each worksheet's title to its rows."""
        book = Book(id or uuid.uuid4().hex, title, [])
        for number, (name, rows) in enumerate(sheets.items()):
            cells = {(r, c): text for r, row in enumerate(rows) for c, text in enumerate(row) if text}
            book.sheets.append(Sheet(number * 100, name, cells))
        self.books[book.id] = book
        return book

    def respond(self, request):
        try:
            with self.lock:
                return self._token(request.form()) if request.path == "/token" else self._route(request)
        except Refusal as refusal:
            return refusal.response

    def _token(self, form):
        if form["grant_type"] == "refresh_token":
            valid = all(form[name] == USER_KEY[name] for name in ("client_secret", "refresh_token"))
        else:
            try:
                claims = jwt.decode(
                    form["assertion"], self._public_key, ["RS256"], audience=self.key["token_uri"]
                )
                valid = claims["iss"] == ACCOUNT and "auth/spreadsheets" in claims["scope"]
            except jwt.InvalidTokenError:
                valid = False
        if not valid:
            return Response(400, {"error": "invalid_grant", "error_description": "Invalid grant"})
        self.tokens.add(token := f"ya29.marker-{uuid.uuid4().hex}")
        return Response(body={"access_token": token, "expires_in": 3600})

    def _route(self, request):
        if request.headers.get("Authorization", "").removeprefix("Bearer ") not in self.tokens:
            raise Refusal(401, "UNAUTHENTICATED", "Request had invalid authentication credentials.")
        book_id, rest = re.fullmatch(r"/v4/spreadsheets/([\w-]+)(.*)", request.path, re.S).groups()
        if not (book := self.books.get(book_id)):
            raise Refusal(404, "NOT_FOUND", "Requested entity was not found.")
        if not book.role or (request.method != "GET" and book.role != "writer"):
            raise Refusal(403, "PERMISSION_DENIED", "The caller does not have permission")
        if rest == ":batchUpdate":
            # All of a batch is applied, or none.
            sheets = copy.deepcopy(book.sheets)
            for change in request.json()["requests"]:
                self._apply(sheets, change)
            book.sheets = sheets
            return Response(body={"spreadsheetId": book.id})
        if rest:
            return self._values(book, rest.removeprefix("/values/"))
        sheets = [{"properties": _properties(sheet, index)} for index, sheet in enumerate(book.sheets)]
        return Response(body={"properties": {"title": book.title}, "sheets": sheets})

    def _values(self, book, cells):
        for sheet in book.sheets:
            if cells == "'" + sheet.title.replace("'", "''") + "'" and sheet.type == "GRID":
                values = {"values": sheet.values} if sheet.cells else {}
                return Response(body={"range": cells, "majorDimension": "ROWS", **values})
        raise _invalid(f"Unable to parse range: {cells}")

    def _apply(self, sheets, change):
        def find(place):
            for sheet in sheets:
                if sheet.id == place["sheetId"]:
                    return sheet
            raise _invalid(f"No grid with id: {place['sheetId']}")

        match change:
            case {"addSheet": {"properties": properties}}:
                sheets.append(Sheet(properties["sheetId"], ""))
                sheets[-1].set(properties)
            case {"deleteSheet": place}:
                sheets.remove(find(place))
            case {"updateSheetProperties": {"properties": properties, "fields": _}}:
                find(properties).set(properties)
            case {"updateCells": {"range": place, "fields": "userEnteredValue"}}:
                find(place).cells = {}
            case {"updateCells": {"start": place, "rows": rows, "fields": "userEnteredValue"}}:
                sheet = find(place)
                for row, data in enumerate(rows, place["rowIndex"]):
                    for column, cell in enumerate(data["values"]):
                        sheet.put(row, column, cell["userEnteredValue"]["stringValue"] if cell else "")
            case {"copyPaste": {"source": source, "destination": place, "pasteType": "PASTE_VALUES"}}:
                target = find(place)
                for at, text in find(source).cells.items():
                    target.put(*at, text)
            case _:
                raise _invalid(f"Unknown request {list(change)}")
        if not len({s.id for s in sheets}) == len({s.title.lower() for s in sheets}) == len(sheets):
            raise _invalid("A sheet with that name or id already exists.")


def _properties(sheet, index):
    grid = {"gridProperties": {"rowCount": sheet.rows, "columnCount": sheet.columns}}
    named = {"sheetId": sheet.id, "title": sheet.title, "index": index, "sheetType": sheet.type}
    return named | (grid if sheet.type == "GRID" else {}) | ({"hidden": True} if sheet.hidden else {})
