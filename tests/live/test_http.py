import json
from http.client import HTTPConnection

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait
from typer.testing import CliRunner

from tfrec.cli.main import app
from tfrec.errors import UserError

from .programs import program


@pytest.fixture
def post(live_server):
    def send(action, body, **headers):
        connection = HTTPConnection("127.0.0.1", live_server[0].rest_port)
        text = body if isinstance(body, str) else json.dumps(body)
        connection.request("POST", f"/live/{action}", text, {"Content-Type": "application/json"} | headers)
        with connection.getresponse() as response:
            return response.status, json.load(response)

    return send


def test_the_endpoints(post, shop, regulars):
    asked = {"user": regulars[2], "k": 5, "scene": {"device": "phone"}}
    status, first = post("recommend", asked)
    assert (status, len(first["item_ids"]), first["from_snapshot"]) == (200, 5, False)
    item = first["item_ids"][0]
    listed = shop.items.filter(item_id=item).select("title", "price").row(0)
    assert (first["titles"][0].removesuffix(" <b>new</b>"), first["prices"][0]) == listed

    click = {"request_id": first["request_id"], "user_id": regulars[2], "item_id": item, "click": 1}
    assert post("record", [click, click]) == (200, {"recorded": 1})
    assert post("recommend", asked)[1]["scores"] != first["scores"]
    assert post("items", {"item_id": item, "price": 0.01}) == (200, {})
    assert post("recommend", {"max_price": 0.01})[1]["prices"] == [0.01]
    assert post("users", {"user_id": regulars[2], "age": 30}) == (200, {})
    assert post("delete-users", [regulars[2]]) == (200, {})
    assert post("record", click | {"collect": 1}) == (200, {"recorded": 0})


@pytest.mark.parametrize(
    ("action", "body"),
    [
        ("recommend", "{"),
        ("recommend", []),
        ("recommend", {"k": "many"}),
        ("recommend", {"k": 1000}),
        ("recommend", {"time": 10**30}),
        ("recommend", {"scene": {"moon": 1}}),
        ("recommend", {"weights": [1]}),
        ("record", 7),
        ("record", {"item_id": {"a": 1}}),
        ("record", {"item_id": 10**50}),
        ("record", {"item_id": "i1", "time": [1]}),
        ("record", {"item_id": "i1", "click": {"a": 1}}),
        ("items", {"item_id": "i1", "price": "dear"}),
        ("users", {"age": 3}),
        ("delete-users", {"user": "u1"}),
        ("delete-users", ["u1\nu2"]),
    ],
)
def test_a_bad_body_is_explained(post, action, body):
    status, answer = post(action, body)
    assert (status, list(answer)) == (400, ["error"])


def test_pages_of_other_origins_cannot_write(post):
    event = {"event_id": "from elsewhere", "item_id": "i1"}
    assert post("record", event, **{"Content-Type": "text/plain"})[0] == 400
    assert post("record", event, Origin="https://other.example")[0] == 403
    assert post("record", event, Origin="null")[0] == 403
    assert post("record", event, Host="other.example", Origin="http://other.example")[0] == 403
    assert post("record", event, Host="shop.example", Origin="https://shop.example") == (200, {"recorded": 1})


@pytest.fixture
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for argument in (
        "headless",
        "no-sandbox",
        "disable-dev-shm-usage",
        "disable-background-networking",
        "window-size=900,900",
    ):
        options.add_argument(f"--{argument}")
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        yield driver


def test_the_page_records_a_click_and_shows_the_new_list(browser, live_server, shop, tmp_path):
    def wait_for(condition):
        WebDriverWait(browser, 60, 0.05).until(lambda _: condition())

    def results():
        return browser.execute_script("return [...document.querySelectorAll('li button')].map(each => each.innerText)")

    browser.get(live_server[0].page_url)
    wait_for(results)
    feed, category = results(), shop.items["category"][0]
    browser.find_element(By.ID, "user").send_keys("visitor")
    browser.find_element(By.ID, "query").send_keys(category, Keys.ENTER)
    wait_for(lambda: results() != feed)
    found, third = results(), browser.find_elements(By.CSS_SELECTOR, "li button")[2]
    item = third.get_attribute("data-item")
    assert shop.items.filter(item_id=item)["category"][0] == category
    third.click()
    wait_for(lambda: f"Recorded: click on {item}." in browser.find_element(By.ID, "status").text)
    browser.save_screenshot(tmp_path / "page.png")
    assert results() != found
    assert all("<b>new</b>" in result for result in results())
    assert browser.get_log("browser") == []


@pytest.mark.parametrize(
    ("options", "is_live"),
    [([], True), (["--no-live"], False), (["--host", "0.0.0.0"], False), (["--host", "0.0.0.0", "--live"], True)],
)
def test_serve_is_live_by_default_only_on_loopback(options, is_live, shop_run, version, copy_run, monkeypatch):
    def refuse(*_, run, **__):
        raise UserError(f"live: {run is not None}")

    monkeypatch.setattr("tfrec.online.server.Server", refuse)
    monkeypatch.setattr("tfrec.cli.serving._log_to_terminal", lambda: None)
    monkeypatch.setattr("gc.freeze", lambda: None)
    with pytest.raises(UserError, match=f"live: {is_live}"):
        CliRunner().invoke(app, ["serve", str(copy_run(shop_run.path, {})), *options], catch_exceptions=False)
