import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.hooks.support.ade_source import Source
from tests.fakes.ade_notify import source


@pytest.mark.parametrize(
    ("config", "key"),
    [
        ("scores", "source: "),
        ({}, "source.id.*source.attributes.*source.manifest_parameters"),
        (source(ade_source_system=""), "source.attributes.ade_source_system"),
        (source(max_files_in_manifest=0), "max_files_in_manifest"),
        (source(single_file_manifest="perhaps"), "single_file_manifest"),
        (source(path_replace="s3://"), "path_replace_with"),
        (source(batch_from_file_path_regex="("), "batch_from_file_path_regex"),
        (source(batch_from_file_path_regex=r"\d+"), "batch_from_file_path_regex.*groups"),
        (source({"format": "xlsx"}), "source.manifest_parameters.format"),
        (source({"delim": ";"}), "delim.*SEMICOLON"),
        (source({"skiph": -1}), "skiph"),
        (source({"columns": "a,b"}), "columns"),
    ],
)
def test_an_error_names_the_key(config, key):
    with pytest.raises(ConfigurationError, match=key):
        Source.parse(config)


def test_keys_of_the_user_s_own_pass():
    parsed = Source.parse(source({"note": 1}, folder="x", ade_source_entity=255901) | {"owner": "data"})
    assert parsed.attributes.ade_source_entity == "255901"


@given(st.dates())
def test_the_batch_is_the_groups_of_the_original_url_joined(day):
    config = source(
        batch_from_file_path_regex=r"lake/(\d+)-(\d+)-(\d+)", path_replace="s3://lake/", path_replace_with=""
    )
    assert Source.parse(config).entry(f"s3://lake/{day}.csv") == {
        "sourceFile": f"{day}.csv",
        "batch": day.year * 10_000 + day.month * 100 + day.day,
    }


@pytest.mark.parametrize("url", ["s3://lake/a.csv?signature=marker", "s3://lake/batch=x1.csv"])
def test_a_pattern_that_finds_no_number_is_an_error(url):
    with pytest.raises(ConfigurationError, match="batch_from_file_path_regex") as raised:
        Source.parse(source(batch_from_file_path_regex=r"batch=(\w+)")).entry(url)
    assert "marker" not in str(raised.value)
