"""
Fuzzes the reading of layouts and types: ``python -m tests.fuzz SECONDS [FIRST_SEED]``. CI doesn't run it.

Each seed makes a table, writes it as some vendor might, and may then damage the file. A whole file must read
back as that table, or be refused with an EduError. A damaged one must give the same rows however it is cut
into blocks, or be refused. No error may quote a cell.
"""

import csv
import datetime as dt
import io
import itertools
import json
import logging
import os
import random
import sys
import tempfile
import time
from collections import Counter
from decimal import Decimal
from pathlib import Path

from tests.offline import OFFLINE

MARKER = "Zebulon"
TEXTS = [MARKER, "Lee, Al", 'O"Neil', "a;b", "a|b", "two\nlines", "Zoë", "NA", "None", "*", "a\tb", "x\\"]
ODD = [
    *("007", "+358", "12E3", "-0", "1_0", "0x1F", "NaN", "inf", "1e999", "1,234", "١٢", "1.", "T"),
    *("9" * 19, "0.1" + "0" * 20 + "1", "9007199254740993"),
    *("2021-02-30", "0000-00-00", "1/2/03", "2021-01-02 24:00:00"),
]
DAMAGE = [
    *(character.encode() for character in ',"\n\r ;\t|\0\x1a\ufeffé-.0{}[]\\:/Z\xa0'),
    *(b'""', b"\r\n", b"\xff", b"e9", b"9" * 20, b"null", b"\\ud800", b"Total", b"T10:00"),
]
OPTIONS = [{}, {}, {}, {"trim": False}, {"pad_short_rows": True}, {"skip_footer": 1}, {"header_row": 0}]


def column(rng, length):
    """Return cells as pairs of their text and the value that they stand for."""
    spelling = rng.choice(["%Y-%m-%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d %b %Y"])

    def day():
        value = dt.date(2020, 1, 1) + dt.timedelta(rng.randrange(900))
        return value.strftime(spelling), value

    def moment():
        value = dt.datetime(2020, 1, 1) + dt.timedelta(seconds=rng.randrange(10**8) / rng.choice([1, 8]))
        return value.isoformat(rng.choice(" T")), value

    def number(text):
        return text, Decimal(text)

    def odd():
        text = rng.choice(ODD)
        return number(text) if text in ("9007199254740993", "1.", "-0") else (text, text)

    kinds = [
        lambda: number(str(rng.randrange(-99, 10 ** rng.randint(1, 19)))),
        lambda: number(f"{rng.uniform(-9, 999):.{rng.choice([0, 1, 2, 2, 14])}f}"),
        lambda: (text := rng.choice(["true", "FALSE", "True"]), text != "FALSE"),
        lambda: (rng.choice(TEXTS),) * 2,
        day,
        moment,
    ]
    usual, blanks = rng.choice(kinds), rng.choice([0, 0, 0.3])
    cells = [("", None) if rng.random() < blanks else usual() for _ in range(length)]
    if rng.random() < 0.4:
        cells[rng.randrange(length)] = rng.choice([odd, odd, *kinds])()
    if any("." in text for text, _ in cells):  # Only beside decimals is 12E3 a number rather than a code.
        return [number(text) if text == "12E3" else (text, value) for text, value in cells]
    return cells


def as_delimited(rng, names, rows):
    stream, end = io.StringIO(), rng.choice(["\n", "\r\n", "\r"])
    delimiter, quoting = rng.choice(",;\t|"), rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    stream.write(rng.choice(["", "", "\ufeff", f"Spring results{end}{end}", f"sep={delimiter}{end}"]))
    last = [""] * (rng.random() < 0.1)
    for row in [names, *rows]:
        line = io.StringIO()
        csv.writer(line, delimiter=delimiter, quoting=quoting).writerow([*row, *last])
        stream.write(line.getvalue()[:-2] + end * (1 + (rng.random() < 0.03)))
    return "a.csv", stream.getvalue().removesuffix(rng.choice(["", end])), {}


def as_json(rng, names, rows):
    records = [{name: cell for name, cell in zip(names, row, strict=True) if cell} for row in rows]
    if rng.random() < 0.5:
        return "a.json", json.dumps(records, indent=rng.choice([None, 1])), {}
    return "a.jsonl", "\n".join(json.dumps(record, ensure_ascii=False) for record in records), {}


def as_fixed_width(rng, names, rows):
    layout = [(name, 30 * n, 30 * n + 30) for n, name in enumerate(names)]
    lines = ["".join(rng.choice([cell.ljust, cell.rjust])(30) for cell in row) for row in rows]
    return "a.txt", "\n".join(line.rstrip() for line in lines), {"layout": layout}


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 0, 1, 5])] = rng.choice([b"", data[other : other + 25], *DAMAGE])
    return bytes(data)


def is_right(found, text, value):
    if found is None or isinstance(found, str):
        return found == (text or None)
    if isinstance(value, Decimal):
        return type(found) in (int, float) and Decimal(repr(found)) == value
    if type(found) is dt.datetime and type(value) is dt.date:
        return found == dt.datetime.combine(value, dt.time())
    return type(found) is type(value) and found == value


def outcome(path, options, block_bytes, may_quote):
    """Return the columns that are read, or None if the file is refused."""
    from airflow_provider_edu import File
    from airflow_provider_edu.core import read
    from airflow_provider_edu.core.records import lines
    from airflow_provider_edu.exceptions import EduError

    lines.BLOCK_BYTES = block_bytes
    try:
        table = read(File(str(path), **options)).read_all()
    except EduError as error:
        if MARKER.lower() in str(error).lower() and not may_quote:
            raise AssertionError(f"A cell is quoted: {error}") from None
        return None
    table.validate(full=True)
    return table.to_pydict()


def check(seed, folder):
    """Try one file, and return what became of it."""
    rng = random.Random(seed)
    length = rng.choice([1, 2, 5, 30, 200])
    table = {"id": [(str(n), Decimal(n)) for n in range(1, length + 1)]}
    table |= {name: column(rng, length) for name in ["name", "score", "seen", "note"][: rng.randint(1, 4)]}
    rows = list(zip(*([text for text, _ in cells] for cells in table.values()), strict=True))
    has_line_ends = any("\n" in cell for row in rows for cell in row)
    write = rng.choice([as_delimited] * 4 + [as_json] + [as_fixed_width] * (not has_line_ends))
    name, text, options = write(rng, list(table), rows)
    path, is_damaged = folder / name, rng.random() < 0.5
    path.write_bytes(damaged(rng, text.encode()) if is_damaged else text.encode())
    if is_damaged and write is as_delimited:
        options = rng.choice(OPTIONS)
    # Damage can make a cell part of a header or a key, which errors do name.
    may_quote = is_damaged and (write is as_json or not path.read_bytes().startswith(text.encode()[:70]))

    found, in_blocks = (outcome(path, options, size, may_quote) for size in (2 << 20, rng.choice([90, 700])))
    if found is None or in_blocks is None:
        return f"{'damaged' if is_damaged else 'whole'}, refused"
    assert found == in_blocks, "The size of a block changes the rows"
    if is_damaged:
        return "damaged, read"
    assert found.keys() <= table.keys(), f"The columns are {list(found)}"
    for name, cells in table.items():
        for value, cell in zip(found.get(name, [None] * length), cells, strict=True):
            assert is_right(value, *cell), f"In {name}, {cell[0]!r} became {value!r}"
    return "whole, read"


def main(seconds, first_seed=0):
    logging.disable(logging.CRITICAL)
    tally, end = Counter(), time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(OFFLINE, AIRFLOW_HOME=folder)
        for seed in itertools.count(first_seed):
            try:
                tally[check(seed, Path(folder))] += 1
            except Exception as error:
                tally["wrong"] += 1
                print(f"Seed {seed}: {type(error).__name__}: {error}", flush=True)
            if time.monotonic() > end:
                break
    print(f"Seeds {first_seed} to {seed}: {dict(tally)}")
    return bool(tally["wrong"])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
