import http.client
import json
import socket
import time

import cv2
import numpy as np
import pytest

from browser import Browser
from service_peers import Page, free_port, is_listening, until

TOKEN = "0123456789abcdef"
MARKUP = "<img src=x onerror=document.title=1> 'a/b'"


def get(port, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET", path, headers={key.replace("_", "-"): value for key, value in headers.items()})
    response = connection.getresponse()
    body = response.read()
    connection.close()
    return response.status, body


@pytest.fixture
def preview(serve, stream):
    def preview(more="", camera="door"):
        port = free_port()
        running = serve(f'cameras."{camera}".source = "{stream.url}"\n[preview]\nport = {port}\n{more}')
        running.wait_for("enter")
        until(lambda: is_listening(port))
        return running, port

    return preview


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


def test_health_and_pictures_on_request_only(preview, stream):
    running, port = preview()
    status, body = get(port, "/health")
    health = json.loads(body)
    assert (status, health["problems"], health["outputs"]["preview"]["pictures"]) == (200, [], 0)
    picture = cv2.imdecode(np.frombuffer(get(port, "/picture?camera=door")[1], np.uint8), cv2.IMREAD_COLOR)
    assert picture.shape == (240, 384, 3)
    stream.fault = "end"
    running.wait_for("camera_lost")
    until(lambda: get(port, "/health")[0] == 503)
    assert get(port, "/picture?camera=door")[0] == 404


def test_without_a_token_only_loopback_names_are_served(preview):
    _, port = preview()
    assert get(port, "/state", Host=f"localhost:{port}")[0] == 200
    for host in (f"site.example:{port}", "localhost.site.example", "127.0.0.1.site.example", "[", ""):
        assert get(port, "/state", Host=host)[0] in (400, 403)
    assert get(port, "/state", Sec_Fetch_Site="cross-site")[0] == 403


def test_a_token_guards_everything_but_the_empty_page(preview):
    _, port = preview(f'token = "{TOKEN}"')
    for path in ("/health", "/state", "/picture?camera=door"):
        assert get(port, path)[0] == get(port, path, Authorization="Bearer wröng")[0] == 401
        assert get(port, path, Authorization=f"Bearer {TOKEN}", Host="pi.example")[0] == 200
    assert get(port, "/")[0] == 200


def test_a_port_that_is_taken_is_reported_and_tried_again(serve, stream):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        running = serve(f'cameras.door.source = "{stream.url}"\npreview.port = {port}')
        until(lambda: "Address already in use" in str(running.health()["problems"]))
    until(lambda: is_listening(port) and not running.health()["problems"])


def test_the_page_in_chromium(preview, browser):
    running, port = preview(f'token = "{TOKEN}"', camera=MARKUP)
    browser.open(f"http://127.0.0.1:{port}/")
    until(lambda: "Enter the token" in browser.text("#status"))
    browser.evaluate(f"document.querySelector('#token').value = '{TOKEN}'")
    browser.click("#login button")
    until(lambda: browser.evaluate("document.querySelector('.picture:not([hidden]) img')?.naturalWidth") == 384)
    assert browser.text("#cameras h2") == MARKUP and f"{MARKUP}\tenter" in browser.text("#events")
    assert browser.evaluate("[document.title, document.images.length]") == ["sparsecade", 1]

    for x, y in [(0.02, 0.02), (0.9, 0.02), (0.02, 0.9)]:
        browser.click(".picture", x, y)
    assert browser.text("pre").endswith("polygon = [[0.02, 0.02], [0.9, 0.02], [0.02, 0.9]]")
    running.reload(f"{running.config.read_text()}\n{browser.text('pre')}")
    assert running.wait_for("zone_enter")["zone"] == "new_zone"
    until(lambda: "new_zone: 1" in browser.text(".state"))
    for width in (360, 900):
        browser.call("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
        assert browser.evaluate("document.documentElement.scrollWidth") <= width

    def pictures_have_stopped():
        before = running.health()["outputs"]["preview"]["pictures"]
        time.sleep(0.5)
        return running.health()["outputs"]["preview"]["pictures"] == before

    browser.open("about:blank")
    until(pictures_have_stopped)


def test_another_site_cannot_read_the_preview(preview, browser, closing):
    running, port = preview()
    base = f"http://127.0.0.1:{port}"
    site = closing(Page(f'<p>loaded</p><img src="{base}/picture?camera=door"><iframe src="{base}/"></iframe>'))
    browser.open(site.url)
    until(lambda: browser.text("p") and browser.evaluate("document.readyState") == "complete")
    assert browser.evaluate(f"fetch('{base}/state').then(answer => answer.text(), () => 'refused')") == "refused"
    assert browser.evaluate("document.images[0].naturalWidth") == 0
    assert running.health()["outputs"]["preview"]["pictures"] == 0
