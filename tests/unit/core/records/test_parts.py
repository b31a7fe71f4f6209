import gzip
import io

import pytest
import pyzipper

from airflow_provider_edu.core.records import limits
from airflow_provider_edu.exceptions import ReadError


def zipped(members, password=None):
    stream = io.BytesIO()
    encryption = pyzipper.WZ_AES if password else None
    with pyzipper.AESZipFile(stream, "w", pyzipper.ZIP_DEFLATED, encryption=encryption) as archive:
        archive.setpassword(password)
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def test_members_in_folders_are_picked_by_a_glob(columns_of):
    content = zipped(
        {
            "2027/A.CSV": "n\n1\n",
            "2027/deep/b.csv.gz": gzip.compress(b"n\n2\n"),
            "readme.txt": "Hello",
            "__MACOSX/2027/._A.CSV": b"\x00\x05\x16\x07",
        }
    )

    assert columns_of(content, "a.zip", member="*.csv*") == {"n": [1, 2]}
    with pytest.raises(ReadError, match=r"matches none of: 2027/A\.CSV"):
        columns_of(content, "a.zip", member="*.xlsx")


def test_an_error_names_the_member(columns_of):
    with pytest.raises(ReadError, match=r"a\.zip!b\.csv, line 3"):
        columns_of(zipped({"b.csv": "a,b\n1,2\n3\n"}), "a.zip")


def test_the_password_comes_from_a_connection(columns_of, add_connection):
    content = zipped({"a.csv": "n\n1\n"}, b"right")
    right, wrong = (add_connection(word, conn_type="generic", password=word) for word in ("right", "other"))

    assert columns_of(content, "a.zip", password_conn_id=right) == {"n": [1]}
    with pytest.raises(ReadError, match="password is wrong"):
        columns_of(content, "a.zip", password_conn_id=wrong)
    with pytest.raises(ReadError, match="encrypted; password_conn_id"):
        columns_of(content, "a.zip")


ROWS = ("n\n" + "".join(f"{n}\n" for n in range(5000))).encode()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv.gz", gzip.compress(ROWS)[:-20]),
        ("a.csv.gz", ROWS),
        ("a.zip", zipped({"a.csv": ROWS})[:-40]),
        ("a.zip", zipped({"a.csv": ROWS})[:500] + b"x" + zipped({"a.csv": ROWS})[501:]),
        ("a.parquet", b"PAR1" + ROWS),
    ],
    ids=["cut gzip", "not gzip", "cut zip", "damaged zip", "cut parquet"],
)
def test_a_damaged_file(columns_of, name, content):
    with pytest.raises(ReadError, match="damaged or cut short"):
        columns_of(content, name)


@pytest.mark.parametrize("member", ["../a.csv", "/etc/a.csv", "x\\..\\..\\a.csv"])
def test_a_member_cannot_leave_its_folder(columns_of, member):
    with pytest.raises(ReadError, match="outside"):
        columns_of(zipped({member: "n\n1\n"}), "a.zip")


@pytest.mark.parametrize(
    ("name", "pack"), [("a.gz", gzip.compress), ("a.zip", lambda data: zipped({"a.csv": data}))]
)
def test_data_that_unpacks_to_too_much(columns_of, monkeypatch, name, pack):
    monkeypatch.setattr(limits, "UNPACKED_FREELY", 1 << 20)

    with pytest.raises(ReadError, match="times its size"):
        columns_of(pack(b"n\n" + b"1111111\n" * 4_000_000), name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", b"n\n" + b"x" * (limits.MAX_LINE_BYTES + (3 << 20))),
        ("a.json", b'[{"a": "' + b"x" * (limits.MAX_LINE_BYTES + (3 << 20))),
        ("a.csv", b"a," * (limits.MAX_COLUMNS + 1)),
        ("a.jsonl", b"{%s}" % b",".join(b'"%d":1' % key for key in range(limits.MAX_COLUMNS + 1))),
    ],
    ids=["line", "record", "columns", "keys"],
)
def test_input_past_a_limit(columns_of, name, content):
    with pytest.raises(ReadError, match="which is the limit"):
        columns_of(content, name)
