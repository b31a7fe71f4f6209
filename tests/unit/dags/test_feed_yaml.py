from datetime import timedelta

import pytest

from airflow_provider_edu import File, Metadata, Table
from airflow_provider_edu.dags import Feed, FeedDag, dags_from_yaml
from airflow_provider_edu.exceptions import ConfigurationError

YAML = """
shared: &shared
  target: {name: "scores", conn_id: warehouse, schema: raw}
  alert_after: !timedelta 3600
  lake: null
dags:
  nightly:
    schedule_interval: "@daily"
    default_args: {start_date: "2026-08-01", retry_delay: !timedelta 60}
    feeds:
      map:
        <<: *shared
        for_each: {tenant_code: [0123, 089], api_year: [2026, 2027]}
        source: {path: "s3://b/{tenant_code}/{api_year}/{{ ds }}/", conn_id: s3, header_row: 2}
        mode: append
"""


def test_one_definition_fans_out(saved):
    [dag] = dags_from_yaml(saved(YAML, "feeds.yml").path).values()

    assert sorted(dag.task_ids) == ["map_0123_2026", "map_0123_2027", "map_089_2026", "map_089_2027"]
    assert dag.get_task("map_0123_2027").retry_delay == timedelta(minutes=1)
    assert dag.get_task("map_0123_2027").feed == Feed(
        "map",
        File("s3://b/0123/2027/{{ ds }}/", "s3", header_row=2),
        Table("scores", "warehouse", Metadata("raw")),
        scope={"tenant_code": "0123", "api_year": 2027},
        mode="append",
        alert_after=timedelta(hours=1),
    )


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("mode: append", "mode: upsert", r"dags\.nightly\.feeds\.map\.mode: Input should be"),
        ("mode: append", "mod: append", r"map\.mod: there is no such key\. Is it mode\?"),
        ("mode: append", "scope: {state: NO}", r"map\.scope: "),
        ("mode: append", "min_row_ratio: 50", "min_row_ratio"),
        ("mode: append", "mode: merge", r"feeds\.map: .*keys"),
        ("mode: append", "mode: append\n        mode: replace", "mode is there twice"),
        ("header_row: 2", "header_row: two", r"map\.source\.header_row: "),
        (
            'path: "s3://b/{tenant_code}/{api_year}/{{ ds }}/", ',
            "",
            r"map\.source\.path: this key is required",
        ),
        ("{api_year}/", "{year}/", r"map\.source\.path: \{year\} is in neither"),
        ("[0123, 089]", "0123", r"map\.for_each: "),
        ("[0123, 089]", "[]", "tenant_code has no values"),
        ("[0123, 089]", "[0123, 0123]", "Two feeds"),
        ("schedule_interval:", "shedule:", r"nightly\.shedule: .*Is it schedule\?"),
        ('"@daily"', "every day", r"dags\.nightly: "),
        ("!timedelta 3600", "!timedelta soon", r"(?s)takes seconds.*line 4"),
        ("dags:", "dag:", "dags: this must be a mapping"),
        ("!timedelta 3600", "!!python/name:os.system", "python/name"),
    ],
)
def test_an_error_names_the_key(saved, old, new, said):
    assert old in YAML
    with pytest.raises(ConfigurationError, match=said):
        dags_from_yaml(saved(YAML.replace(old, new), "feeds.yml").path)


@pytest.mark.parametrize(
    "text",
    [
        "a: &a [*a]",
        "[" * 5000,
        "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
    ],
    ids=["loop", "deep", "multiplied"],
)
def test_a_file_past_a_limit(saved, text):
    with pytest.raises(ConfigurationError, match="limit"):
        dags_from_yaml(saved(text, "feeds.yml").path)


@pytest.mark.parametrize("scope", [{}, {"tenant_code": "1"}, {"tenant_code": "1", "api_year": 2027}])
def test_a_replace_may_not_cover_another_feed_s_rows(scope):
    file, table = File("a.csv"), Table("scores", "warehouse")
    other = Feed("math", file, table, scope={"tenant_code": "1", "api_year": 2027})

    with pytest.raises(ConfigurationError, match="would replace the rows of"):
        FeedDag("nightly", [other, Feed("reading", file, table, scope=scope)])


@pytest.mark.parametrize("deletes", [(True, False), (False, True), (True, True)])
def test_a_feed_may_not_delete_the_archive_of_another(deletes):
    feeds = [
        Feed(name, File("a.zip", member=f"{name}.csv"), Table(name, "warehouse"), delete_source=delete)
        for name, delete in zip(("students", "scores"), deletes, strict=True)
    ]
    with pytest.raises(ConfigurationError, match=r"would delete a\.zip"):
        FeedDag("nightly", feeds)


def test_a_table_s_place_may_be_spelled_as_in_python(saved):
    nested = YAML.replace("schema: raw", "metadata: {schema: raw}")
    [dag] = dags_from_yaml(saved(nested, "feeds.yml").path).values()
    assert dag.tasks[0].feed.target.metadata == Metadata("raw")
