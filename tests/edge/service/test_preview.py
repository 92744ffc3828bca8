import http.client
import json
import re
import socket
import tomllib
from urllib.parse import quote

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from browser import Browser
from service_peers import Page, free_port, is_listening, until
from sparsecade.service.config_file import read_config
from sparsecade.service.preview.latest import LatestFrame

TOKEN = "0123456789abcdef"
TRIANGLE = [[0.02, 0.02], [0.9, 0.02], [0.02, 0.9]]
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
    for path in ("/health", "/state", "/picture?camera=door", "/frame?camera=door"):
        assert get(port, path)[0] == get(port, path, Authorization="Bearer wröng")[0] == 401
        assert get(port, path, Authorization=f"Bearer {TOKEN}", Host="pi.example")[0] == 200
    assert get(port, "/")[0] == 200


def test_a_port_that_is_taken_is_reported_and_tried_again(serve, stream):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        running = serve(f'cameras.door.source = "{stream.url}"\npreview.port = {port}')
        until(lambda: "Address already in use" in str(running.health()["problems"]))
    until(lambda: is_listening(port) and not running.health()["problems"])


def open_page(browser, port, ending=""):
    browser.open(f"http://127.0.0.1:{port}/{ending}")
    until(lambda: browser.is_shown(".picture") and browser.is_shown(".editor"))


def sketch(browser, kind, points, name=None):
    browser.fill("[name=kind]", kind)
    if name is not None:
        browser.fill("[name=title]", name)
    for x, y in points:
        browser.click(".picture", x, y)


def test_the_page_asks_for_the_token_and_shows_names_as_text(preview, browser):
    _, port = preview(f'token = "{TOKEN}"', camera=MARKUP)
    browser.open(f"http://127.0.0.1:{port}/")
    until(lambda: "Enter the token" in browser.text("#status"))
    browser.fill("#token", f" {TOKEN} ")
    browser.click("#login button")
    until(lambda: browser.evaluate("document.querySelector('.live:not([hidden]) img')?.naturalWidth") == 384)
    assert browser.text("#cameras h2") == MARKUP and f"{MARKUP}\nenter\nface #1" in browser.text("#events")
    assert browser.evaluate("[document.title, document.images.length]") == ["sparsecade", 1]


def test_a_link_opens_the_page_or_leads_to_the_form(preview, browser):
    token = "100%-of-%41<sixteen>"
    _, port = preview(f'token = "{token}"')
    for spelling in (token, quote(token)):
        open_page(browser, port, f"#token={spelling}")
        assert "token" not in browser.evaluate("location.href")
    for wrong in ("50%", f"{token}\u200b", "%E6%97%A5%0A1"):
        browser.open(f"http://127.0.0.1:{port}/#token={wrong}")
        until(lambda: "That token is wrong" in browser.text("#status"))
        assert browser.is_shown("#login")


def test_drawings_pasted_one_after_another_make_a_valid_config(preview, browser):
    running, port = preview()
    open_page(browser, port)
    text = running.config.read_text().rstrip()
    for kind, points, name in [
        ("watched", TRIANGLE, None),
        ("watched", [(0.6, 0.1), (0.9, 0.1), (0.9, 0.9)], None),
        ("ignored", [(0.6, 0.8), (0.9, 0.8), (0.9, 0.95)], '玄関 "a".b'),
        ("counting", [(0.5, 0.1), (0.7, 0.7), (0.5, 0.9)], None),
    ]:
        sketch(browser, kind, points, name)
        browser.click(".copy")
        until(lambda: browser.text(".copy") == "Copied")
        text += browser.text("pre")
        browser.click(".clear")
    camera = tomllib.loads(text)["cameras"]["door"]
    assert list(camera["zones"]) == ["zone_1", "zone_2", '玄関 "a".b'] and camera["zones"]['玄関 "a".b']["ignore"]
    assert (camera["zones"]["zone_1"], camera["lines"]) == (
        {"polygon": TRIANGLE},
        {"line_1": {"points": [[0.5, 0.1], [0.5, 0.9]]}},
    )
    running.reload(text)
    until(lambda: "zone_1: 1 · zone_2: 0 · line_1: 0 left, 0 right" in browser.text(".state"))
    until(lambda: browser.text(".overlay .tag.ignored") == '玄関 "a".b' and browser.is_shown(".picture"))

    sketch(browser, "watched", TRIANGLE, "Zone 1")
    assert "has that name already" in browser.text(".hint") and not browser.is_shown("pre")
    browser.click(".clear")
    sketch(browser, "watched", [(0.1, 0.1), (0.2, 0.2), (0.4, 0.4)])
    assert not browser.is_shown("pre")  # it has no area


def test_without_a_config_file_the_page_gives_a_whole_one(preview, browser, monkeypatch, tmp_path):
    running, port = preview()
    settings = replace(
        read_config(running.config).cameras["door"], source="rtsp://me:hunter2@127.0.0.1/hunter2", min_size=40
    )
    for_page = LatestFrame.for_page
    monkeypatch.setattr(LatestFrame, "for_page", lambda frame: for_page(frame._replace(unsaved=settings)))
    open_page(browser, port)
    sketch(browser, "watched", TRIANGLE)
    browser.click(".another")
    sketch(browser, "counting", TRIANGLE[:2])
    (saved := tmp_path / "saved.toml").write_text(browser.text("pre"))
    camera = read_config(saved).cameras["door"]
    assert (camera.min_size, list(camera.zones), list(camera.lines)) == (40, ["zone_1"], ["line_1"])
    assert "hunter2" not in saved.read_text() and "--config config.toml" in browser.text(".result")


@pytest.mark.parametrize("width", [320, 390, 1200])
def test_the_page_fits_a_phone_and_a_desktop(preview, browser, width):
    _, port = preview()
    open_page(browser, port)
    browser.resize(width, 800)
    sketch(browser, "watched", TRIANGLE)
    controls = "[...document.querySelectorAll('.editor :is(button, input, select)')]"
    assert min(browser.evaluate(f"{controls}.map(each => each.offsetHeight)")) >= 44
    assert browser.evaluate("document.documentElement.scrollWidth") <= width
    assert browser.evaluate("document.querySelector('#events li').offsetHeight") < 70


def test_a_selection_outlasts_new_events_and_no_count_outlasts_the_service(preview, browser, stream, scene):
    running, port = preview()
    open_page(browser, port)
    until(lambda: "face: 1" in browser.text(".state") and browser.text("#status") == "All is well.")
    browser.evaluate("getSelection().selectAllChildren(document.querySelector('#events time'))")
    selected = browser.evaluate("`${getSelection()}`")
    stream.show(scene())
    until(lambda: "leave" in browser.text("#events"))
    assert browser.evaluate("`${getSelection()}`") == selected and re.search(r"\d{4}", selected)
    running.service.stop()
    until(lambda: "does not answer" in browser.text("#status") and not browser.is_shown(".picture"))
    assert browser.text(".state") == "No picture and no counts."


def test_all_is_not_well_before_the_first_frame(serve, browser, closing):
    silent, port = closing(socket.create_server(("127.0.0.1", 0))), free_port()
    source = f"http://127.0.0.1:{silent.getsockname()[1]}/"
    serve(f'cameras.door = {{ source = "{source}", timeout = 600 }}\npreview.port = {port}')
    until(lambda: is_listening(port))
    browser.open(f"http://127.0.0.1:{port}/")
    until(lambda: browser.text("#status") == "Waiting for the first picture from door.")


def test_a_hidden_tab_asks_for_nothing(preview, browser):
    _, port = preview()
    open_page(browser, port)
    browser.evaluate("""
        Object.defineProperty(document, 'hidden', { value: true });
        const [realFetch, realTimeout] = [fetch, setTimeout];
        window.counts = { requests: 0, pauses: 0 };
        window.fetch = (...all) => (counts.requests++, realFetch(...all));
        window.setTimeout = (...all) => (counts.pauses++, realTimeout(...all));
    """)
    until(lambda: browser.evaluate("counts.pauses") >= 15)  # each is a turn of one of the page's loops
    assert browser.evaluate("counts.requests") == 0


def test_another_site_cannot_read_the_preview(preview, browser, closing):
    running, port = preview()
    base = f"http://127.0.0.1:{port}"
    site = closing(Page(f'<p>loaded</p><img src="{base}/picture?camera=door"><iframe src="{base}/"></iframe>'))
    browser.open(site.url)
    until(lambda: browser.text("p") and browser.evaluate("document.readyState") == "complete")
    assert browser.evaluate(f"fetch('{base}/state').then(answer => answer.text(), () => 'refused')") == "refused"
    assert browser.evaluate("document.images[0].naturalWidth") == 0
    assert running.health()["outputs"]["preview"]["pictures"] == 0
