"""
Fills each connection form in Chromium, and has Airflow test what it saved against the service's fake.

With ``EDU_SCREENSHOTS=docs/images`` it also takes the manual's pictures.
"""

import json
import os
import shutil
from pathlib import Path

import pytest
from airflow.sdk import BaseHook

from airflow_provider_edu.get_provider_info import get_provider_info
from tests.needs import need

FORMS = {form["connection-type"]: form for form in get_provider_info()["connection-types"]}
STANDARD_FIELDS = {"host", "login", "password", "port", "schema"}
SECRETS = {"password", "client_secret", "consumer_secret", "private_key", "keyfile_dict"}
LOOPBACK_ONLY = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.fixture(scope="module")
def page(deployment):
    from playwright.sync_api import sync_playwright

    chromium = need(shutil.which("chromium"), "Chromium")
    deployment.start()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=LOOPBACK_ONLY)
        page = browser.new_page(viewport={"width": 1100, "height": 1700}, reduced_motion="reduce")
        page.set_default_timeout(90_000)
        page.goto(deployment.url)
        page.fill("input[name=username]", deployment.username)
        page.fill("input[name=password]", deployment.password)
        page.click("button[type=submit]")
        page.wait_for_url(f"{deployment.url}/")
        yield page
        browser.close()


def open_form(page, url, form):
    page.goto(f"{url}/connections?name_pattern=form_")
    page.get_by_role("button", name="Add Connection").click()
    dialog = page.get_by_role("dialog")
    dialog.locator("input[name=connection_id]").fill(f"{form['connection-type']}_default")
    dialog.get_by_role("combobox", name="Connection Type").fill(form["hook-name"])
    page.get_by_role("option", name=form["hook-name"], exact=True).click()
    dialog.locator(f"#element_{next(iter(form['conn-fields']))}").wait_for(state="attached")
    return dialog


def press_test(page, conn_id, outcome):
    """Press a saved connection's button, which runs its hook's test in the API server."""
    with page.expect_response("**/connections/test") as answer:
        page.get_by_role("row").filter(has_text=conn_id).get_by_role("button", name="Test Connection").click()
    result = answer.value.json()
    assert result["status"] == (outcome == "Successful"), result
    page.get_by_text(f"Test Connection {outcome}").wait_for()
    assert "marker" not in result["message"]


@pytest.mark.parametrize(
    ("service", "login"),
    [
        ("sharefile", "fields"),
        ("ade", "fields"),
        ("salesforce", "fields"),
        ("salesforce", "jwt_fields"),
        ("gsheets", "fields"),
    ],
)
def test_a_form_saves_a_connection_that_works(page, deployment, add_connection, request, service, login):
    fake = request.getfixturevalue(service)
    typed = dict(getattr(fake, login))
    form, extra = FORMS[typed.pop("conn_type")], typed.pop("extra", {})
    behaviour, conn_id = form["ui-field-behaviour"], f"form_{service}_{login}"
    dialog = open_form(page, deployment.url, form)

    text = dialog.text_content()
    for field in form["conn-fields"].values():
        assert field["label"] in text
        assert field["description"] in text
    assert all(label in text for label in behaviour.get("relabeling", {}).values())
    shown = {name for name in STANDARD_FIELDS if dialog.locator(f"input[name={name}]").count()}
    assert shown == STANDARD_FIELDS - set(behaviour["hidden-fields"])
    for name in shown:
        assert (
            dialog.locator(f"input[name={name}]").get_attribute("placeholder")
            == behaviour["placeholders"][name]
        )
    if folder := os.environ.get("EDU_SCREENSHOTS"):
        dialog.screenshot(path=Path(folder, f"{form['connection-type']}-form.png"), animations="disabled")

    for name, value in {"connection_id": conn_id, **typed}.items():
        dialog.locator(f"input[name={name}]").fill(value)
    for name, value in extra.items():
        dialog.locator(f"#element_{name}").fill(value)
    dialog.get_by_role("button", name="Save").click()
    dialog.wait_for(state="hidden")

    fields = deployment.connection(conn_id)
    assert {name: value for name, value in json.loads(fields.get("extra", "{}")).items() if value} == extra
    hook = BaseHook.get_hook(add_connection(conn_id, **fields))
    assert f"{type(hook).__module__}.{type(hook).__name__}" == form["hook-class-name"]
    press_test(page, conn_id, "Successful")
    fake.fail(401, times=9)
    press_test(page, conn_id, "Failed")

    page.get_by_role("row").filter(has_text=conn_id).get_by_role("button", name="Edit Connection").click()
    for name in SECRETS & {*typed, *extra}:
        control = f"input[name={name}]" if name in typed else f"#element_{name}"
        assert dialog.locator(control).input_value() == "***"
