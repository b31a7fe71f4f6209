"""Invented assessment rows, in the shapes and formats that the benchmarks read."""

import json
import random
from datetime import date, datetime, timedelta

COLUMNS = {
    "student_id": "text",
    "district_code": "text",
    "last_name": "text",
    "first_name": "text",
    "school_name": "text",
    "grade": "text",
    "subject": "text",
    "test_date": "date",
    "started_at": "timestamp",
    "scale_score": "bigint",
    "percentile": "bigint",
    "growth": "double precision",
    "is_valid": "boolean",
    "attempt_id": "bigint",
}
HEADERS = ["".join(word.title() for word in name.split("_")) for name in COLUMNS]

_LAST = ["García", "Nguyen", "Okafor", "Smith, Jr.", "Müller", "Johnson", "Patel", "Brown", "Kowalski", "Lee"]
_FIRST = ["Zoë", "José", "Amara", "Liam", "Olivia", "Noah", "Mei", "Sofia", "Ethan", "Aaliyah"]
_SCHOOLS = ["North Ridge Elementary", "Lakeview Middle School", "Eastside High", "Cedar Park Academy"]
_SUBJECTS = ["Mathematics", "Reading", "Language Usage", "Science"]


def rows(count, seed=1):
    """Yield rows of text with zero-padded ids, accents, commas, dates, decimals and empty cells."""
    pick = random.Random(seed)
    days = [str(date(2026, 8, 1) + timedelta(days)) for days in range(300)]
    for number in range(count):
        yield [
            f"{pick.randrange(10**7):09}",
            f"{pick.randrange(500):04}",
            pick.choice(_LAST),
            pick.choice(_FIRST),
            pick.choice(_SCHOOLS),
            f"{pick.randrange(1, 13):02}",
            pick.choice(_SUBJECTS),
            pick.choice(days),
            str(datetime(2026, 8, 1) + timedelta(seconds=pick.randrange(25_000_000))),
            str(pick.randrange(100, 350)),
            str(pick.randrange(1, 100)) if number % 11 else "",
            f"{pick.gauss(0, 9):.2f}" if number % 7 else "",
            "true" if number % 50 else "false",
            str(1_000_000 + number),
        ]


def write_csv(path, records, headers=tuple(COLUMNS)):
    import csv

    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(headers)
        writer.writerows(records)
    return path


def write_nested_json(path, records):
    with path.open("w", encoding="utf-8") as stream:
        for row in records:
            record = {
                "student": {"id": row[0], "name": {"last": row[2], "first": row[3]}},
                "school": row[4],
                "score": int(row[9]),
                "levels": [row[5], row[6]],
            }
            stream.write(json.dumps(record, ensure_ascii=False) + "\n")
    return path
