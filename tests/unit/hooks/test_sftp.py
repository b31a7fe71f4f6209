import os

import pytest

from airflow_provider_edu.exceptions import FileChangedError
from airflow_provider_edu.hooks.sftp import SFTPHook


def test_it_walks_and_reads(sftp, tmp_path):
    os.utime(sftp.put("in/a.csv", "abc"), (0, 86_400))
    sftp.put("in/sub/b.csv", "x" * 100_000)
    hook = SFTPHook(ftp_conn_id=sftp.conn_id)

    assert hook.walk_files("/in") == {"/in": ["a.csv"], "/in/sub": ["b.csv"]}
    described = hook.describe_directory_walk("/in")
    assert described["/in/a.csv"] == {"size": 3, "type": "file", "modify": "19700102000000"}
    assert hook.file_to_local_memory("/in/a.csv").read() == b"abc"
    hook.retrieve_large_file("/in/sub/b.csv", tmp_path / "b.csv")
    assert [(path.name, path.stat().st_size) for path in tmp_path.iterdir()] == [("b.csv", 100_000)]


def test_a_changing_file_gets_no_local_name(sftp, tmp_path):
    sftp.put("a.csv", "abc")
    sftp.server.on_read = lambda path: os.utime(path, (0, 0))
    with pytest.raises(FileChangedError):
        SFTPHook(sftp.conn_id).retrieve_large_file("/a.csv", tmp_path / "a.csv")
    assert list(tmp_path.iterdir()) == []
