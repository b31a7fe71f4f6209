"""Teaches the stand-in for Redshift a ``COPY`` of JSON lines through a JSONPaths file."""

import json
import re

from tests.fakes.redshift import _Session

_COPY = re.compile(
    r"\s*COPY (?P<table>\S+) \((?P<columns>.+)\)\s+FROM 's3://(?P<data>\S+)'\s+CREDENTIALS 'aws_\S+'\s+"
    r"JSON 's3://(?P<paths>\S+)'\s+REGION '\S+'\s+TIMEFORMAT 'auto'\s+COMPUPDATE OFF\s+STATUPDATE OFF;?\s*"
)


class JsonCopySession(_Session):
    def translate(self, sql):
        if not (copy := _COPY.fullmatch(sql)):
            return super().translate(sql)
        paths = json.loads(self.download(*copy["paths"].split("/", 1)))["jsonpaths"]
        # Paths go with columns by position, and a key that is missing, or in another case, gives null.
        keys = dict(zip(re.findall(r'"(\w+)"', copy["columns"]), (path[3:-2] for path in paths), strict=True))
        records = map(json.loads, self.download(*copy["data"].split("/", 1)).splitlines())
        rows = json.dumps([{column: record.get(key) for column, key in keys.items()} for record in records])
        table = copy["table"]
        return f"INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, $j${rows}$j$)"
