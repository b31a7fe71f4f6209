import base64

import pytest
from airflow.sdk._shared.secrets_masker import redact
from hypothesis import given
from hypothesis import strategies as st

from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.hooks.support.keys import private_key_pem, read_key_file


@given(line_break=st.sampled_from(["\n", "\r\n", " ", "", "\\n", "\\r\\n", "\n    "]), encode=st.booleans())
def test_a_key_survives_any_spelling_of_its_line_breaks(rsa_pem, line_break, encode):
    damaged = rsa_pem.replace("\n", line_break)
    assert (
        private_key_pem(base64.encodebytes(damaged.encode()).decode() if encode else damaged, "key")
        == rsa_pem
    )


def test_each_line_of_a_key_is_masked(rsa_pem):
    private_key_pem(rsa_pem.replace("\n", " "), "key")
    assert rsa_pem.splitlines()[3] not in redact(repr(rsa_pem))


@pytest.mark.parametrize(
    "key", ["", "hunter2-é", "-----BEGIN PRIVATE KEY-----\nhunter2", "-----BEGIN CERTIFICATE-----"]
)
def test_anything_else_is_refused_without_being_shown(key):
    with pytest.raises(ConfigurationError, match="The field is not a private key") as error:
        private_key_pem(key, "The field")
    assert "hunter2" not in str(error.value)


def test_a_key_pasted_as_a_path_stays_out_of_the_error(rsa_pem):
    with pytest.raises(ConfigurationError, match="can't be read") as error:
        read_key_file(rsa_pem, "The field")
    assert "BEGIN" not in str(error.value)
