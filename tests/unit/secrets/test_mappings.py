import boto3
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.hooks.parameter_store import ParameterStore
from airflow_provider_edu.secrets.mappings import Mappings


@pytest.fixture
def store(ssm):
    return ParameterStore(lambda: boto3.client("ssm", **ssm.options))


def test_three_trimmed_leaves_become_an_http_connection(ssm, store):
    ssm.put_secret(
        "districts-2223/fortmill", url=" https://ods.example/api\n", key="007 ", secret="\ts3 cret"
    )
    ssm.put("districts-2223/fortmill/note", "left alone")
    mappings = Mappings(None, {f"{ssm.root}/districts-2223": 2023}, {"fortmill": "fort_mill"})

    assert mappings.find(store).connection("edfi_fort_mill_2023") == {
        "conn_type": "http",
        "host": "https://ods.example/api",
        "login": "007",
        "password": "s3 cret",
    }


@pytest.mark.parametrize(
    ("options", "codes"),
    [
        ({}, {"york1", "rock_hill_3a", "255901", "a_1_b2"}),
        ({"join_numbers": False}, {"york_1", "rock_hill_3a", "255901", "a_1_b_2"}),
        ({"tenant_mapping": {255901: "grand-bend_1"}}, {"york1", "rock_hill_3a", "grand-bend_1", "a_1_b2"}),
    ],
)
def test_tenant_codes(ssm, store, options, codes):
    for tenant in ("york_1", "rock-hill-3a", "255901", "a-1-b-2"):
        ssm.put(f"{tenant}/key", "k")

    found = Mappings(prefix_year_mapping={ssm.root: "2024"}, **options).find(store)

    assert found.folders.keys() == {f"edfi_{code}_2024" for code in codes}


def test_a_tenant_may_stand_anywhere_and_only_its_own_folder_is_decrypted(ssm, store):
    for folder in ("sc-aiken/2223", "sc-aiken/2324", "sc-york/2324", "nc-wake/2324", "sc-york/2324/old"):
        ssm.put_secret(folder)
    years = {f"{ssm.root}/sc-{{tenant_code}}/2223/": 2023, f"{ssm.root[1:]}/sc-{{tenant_code}}/2324": 2024}

    found = Mappings(prefix_year_mapping=years).find(store)

    assert found.folders.keys() == {"edfi_aiken_2023", "edfi_aiken_2024", "edfi_york_2024"}
    assert found.connection("edfi_york_2024")["password"] == "MARKER-sc-york.2324"
    requests = [request.json() for request in ssm.relay.requests]
    assert [(r["Path"], r["Recursive"]) for r in requests if r["WithDecryption"]] == [
        (f"{ssm.root}/sc-york/2324", False)
    ]
    assert len(requests) == 3, "both years share one listing of two pages"


def test_a_prefix_takes_neither_its_siblings_nor_stray_parameters(ssm, store):
    for name in ("api/york/key", "api2/aiken/key", "api/key", "api/notes/readme", "api/deep/er/key"):
        ssm.put(name, "x")

    found = Mappings(prefix_year_mapping={f"{ssm.root}/api": 2024, f"{ssm.root}/ap": 2025}).find(store)

    assert found.folders.keys() == {"edfi_york_2024"}
    assert found.empty_prefixes == [f"{ssm.root}/ap"]


@pytest.mark.parametrize(
    ("changes", "missing"), [({"secret": None}, "secret"), ({"url": " ", "key": None}, "url, key")]
)
def test_an_incomplete_secret_is_refused(ssm, store, changes, missing):
    ssm.put_secret("state", **changes)

    with pytest.raises(ConfigurationError, match=f"{ssm.root}/state has no value for {missing}, which api"):
        Mappings({f"{ssm.root}/state": "api"}).find(store).connection("api")


def test_two_folders_for_one_id_are_refused_but_one_folder_named_twice_is_not(ssm, store):
    for tenant in ("york-1", "york1", "aiken"):
        ssm.put_secret(tenant)

    found = Mappings({f"{ssm.root}/aiken/": "edfi_aiken_2024"}, {ssm.root: 2024}).find(store)

    assert found.connection("edfi_aiken_2024")["login"] == "key-aiken"
    with pytest.raises(ConfigurationError, match=r"york-1, .*york1 all map to edfi_york1_2024"):
        found.connection("edfi_york1_2024")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tenant_mapping": {"a": "b"}}, "Give connection_mapping, prefix_year_mapping or both"),
        ({"prefix_year_mapping": {"/api": None}}, "prefix_year_mapping has no value for /api"),
        ({"connection_mapping": ["/api"]}, "connection_mapping must be a mapping"),
    ],
)
def test_bad_mappings(options, message):
    with pytest.raises(ConfigurationError, match=message):
        Mappings(**options)


@given(st.text("ab1_.- ", min_size=1), st.booleans())
def test_a_tenant_code_changes_only_separators(tenant, join_numbers):
    code = Mappings({"/a": "a"}, join_numbers=join_numbers)._tenant_code(tenant)

    assert not {"-", " "} & set(code)
    assert code.replace("_", "") == "".join(character for character in tenant if character not in "_- ")
