import json
import re
import signal
import subprocess

import jinja2
import pytest

from service_peers import Replay, Subscriber, program, retained, until
from sparsecade.service.board import StatusBoard
from sparsecade.service.config import DeviceTable, Mqtt
from sparsecade.service.events import Features, Presence
from sparsecade.service.outputs.mqtt import connection
from sparsecade.service.outputs.mqtt import output as mqtt

SEEN = {"door": Presence(online=True, labels={"face": 1}, zones={"step": {"face": 0}})}


@pytest.fixture
def connect(broker, started, outbox, monkeypatch):
    """Starts an output of its own to the test's broker."""
    monkeypatch.setattr(mqtt, "RETRY_SECONDS", 0.1)

    def connect(cameras=SEEN, device="pi", **settings):
        settings = Mqtt(host="127.0.0.1", port=broker.port, **settings)
        output = mqtt.MqttOutput(settings, DeviceTable(id=device), outbox, StatusBoard(), lambda *_: None)
        output.show(cameras, Features(names=True))
        return started(output)

    return connect


def sensors(subscriber, names=""):
    """The state of each entity whose name has this pattern, worked out the way Home Assistant does it."""
    latest = {message.topic: message.text for message in subscriber.messages}
    states = {}
    for config in (json.loads(text) for topic, text in latest.items() if topic.endswith("/config") and text):
        assert config["availability_mode"] == "all"
        if re.search(names, config["name"]):
            states[config["name"]] = "unavailable"
            if all(latest.get(entry["topic"]) == "online" for entry in config["availability"]):
                value = latest.get(config.get("state_topic") or config["image_topic"])
                if value and "value_template" in config:
                    value = jinja2.Template(config["value_template"]).render(value=value, value_json=json.loads(value))
                states[config["name"]] = value
    return states


def test_home_assistant_follows_the_camera_and_never_takes_a_dead_one_for_nobody(broker, closing, serve, stream, scene):
    heard = closing(Subscriber(broker.start().port))
    running = serve(f"""
        mqtt = {{host = "127.0.0.1", port = {broker.port}}}
        [cameras.door]
        source = "{stream.url}"
        zones.left.polygon = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]
        zones.right.polygon = [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]
    """)
    occupied = {}
    for place, count in (("door", 1), ("door left", 1), ("door right", 0)):
        for title in (place, f"{place} face"):
            occupied |= {f"{title} presence": "ON" if count else "OFF", f"{title} count": str(count)}
    until(lambda: sensors(heard, "presence|count") == occupied)
    stream.fault = "end"
    until(lambda: set(sensors(heard, "presence|count").values()) == {"unavailable"})
    stream.fault = None
    until(lambda: sensors(heard, "presence|count") == occupied)
    assert "0" not in heard.texts("/door/count")

    stream.show(scene())
    until(lambda: sensors(heard)["door presence"] == "OFF")
    running.close()
    until(lambda: heard.last(f"{running.health()['device']}/status") == "offline")
    assert heard.events() == running.events()


def test_the_switch_pauses_a_camera_also_across_a_restart(broker, closing, serve, stream):
    heard = closing(Subscriber(broker.start().port))
    text = f"""
        device.id = "pi"
        cameras."Front door".source = "{stream.url}"
        mqtt = {{host = "127.0.0.1", port = {broker.port}}}
        snapshots.folder = "shots"
    """
    running = serve(text)
    until(lambda: sensors(heard).get("Front door presence") == "ON" and sensors(heard)["Front door snapshot"])
    assert not [topic for topic in retained(broker.port) if topic.endswith("/snapshot")]
    switch = json.loads(heard.last("_paused/config"))["command_topic"]
    heard.client.publish(switch, "ON")
    assert running.wait_for("leave")["reason"] == "paused"
    running.close()
    running, visits = serve(text), stream.visits
    until(lambda: heard.texts("/pi/status") == ["online", "offline", "online"] and heard.last("/paused") == "ON")
    assert sensors(heard)["Front door presence"] == "unavailable" and stream.visits == visits
    assert (running.health()["cameras"]["Front door"]["state"], running.health()["problems"]) == ("paused", [])
    heard.client.publish(switch, "OFF")
    until(lambda: sensors(heard)["Front door presence"] == "ON" and heard.last("/paused") == "OFF")


def test_a_line_s_totals_go_on_rising_after_a_restart(broker, closing, serve, scene):
    heard = closing(Subscriber(broker.start().port))
    camera = closing(Replay([scene(0.15 + 0.035 * step) for step in range(20)] + [scene()] * 15, fps=20))
    text = f"""
        mqtt = {{host = "127.0.0.1", port = {broker.port}}}
        cameras.door = {{source = "{camera.url}", lifetime = 0.5, lines.gate.points = [[0.5, 0], [0.5, 1]]}}
    """
    for _ in range(2):
        running = serve(text)
        crossing = running.wait_for("cross", len(running.events("cross")) + 1)
        assert (crossing["line"], crossing["label"]) == ("gate", "face")
        running.close()
    crossings = [event["direction"] for event in running.events("cross")]
    until(lambda: heard.last("/gate/right/total") == str(crossings.count("right")))
    totals = [int(text) for text in heard.texts("/gate/right/total")]
    assert totals == sorted(totals) and "right" in crossings and len(crossings) >= 2
    assert json.loads(heard.last("_right_total/config"))["state_class"] == "total_increasing"


def test_ids_are_plain_and_unique_and_names_stay_text(broker, closing, connect, event):
    heard = closing(Subscriber(broker.start().port))
    name = "\"'/#+<b>{{ 1 }}%}\\\U0001f600"
    cameras = {
        "a": Presence(online=True, labels={"b": 0, name: 0}, zones={"b": {}}, lines={"b": {"left": {}}}),
        "a_b": Presence(),
        name: Presence(online=True, last_person=name),
    }
    output = connect(cameras, "one")
    output.send(event(camera=name))
    until(lambda: heard.last("/one/status") == "online" and heard.events())
    assert json.loads(sensors(heard)[f"{name} event"])["event_type"] == "enter" and sensors(heard)["a event"] == ""
    connect(cameras, "two")
    until(lambda: heard.last("/two/status") == "online")
    ids = [json.loads(text)["unique_id"] for text in heard.texts("/config")]
    assert len(set(ids)) == len(ids) == 2 * (3 + 3 * 6 + 2 * (6 + 1 + 1) + 3)
    assert all(re.fullmatch(r"[A-Za-z0-9_/-]+", message.topic) for message in heard.messages)
    assert sensors(heard)[f"{name} last person"] == name


def test_sensors_are_announced_again_when_home_assistant_starts(broker, closing, connect):
    heard = closing(Subscriber(broker.start().port))
    connect()
    until(lambda: heard.last("/pi/status"))
    heard.client.publish("homeassistant/status", "online")
    until(lambda: len(heard.texts("/door_count/config")) == 2)


def test_what_an_earlier_config_left_retained_is_removed(broker, closing, connect):
    heard = closing(Subscriber(broker.start().port))
    first = connect({"old": Presence(online=True, last_person="someone")})
    until(lambda: heard.last("/pi/status"))
    first.close()
    first.join(60)
    connect()
    until(lambda: heard.last("/old/last_person") == heard.last("/old_count/config") == "")
    assert sensors(heard)["door count"] == "1"


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_broker_that_is_down_at_the_start_or_restarts(broker, closing, connect, event, caplog, protocol):
    output = connect(protocol=protocol)
    until(lambda: "refused" in (output.error or ""))
    for sent in (1, 2):
        output.send(event())
        heard = closing(Subscriber(broker.start().port))
        until(lambda: sensors(heard).get("door presence") == "ON" and not output.error)  # noqa: B023
        until(lambda: output.sent + output.late == sent)  # noqa: B023
        broker.stop()
        until(lambda: output.error)
    assert 2 <= len(caplog.messages) <= 6


def test_a_late_event_goes_to_a_topic_of_its_own_and_a_fresh_one_expires(broker, closing, connect, event):
    heard = closing(Subscriber(broker.start().port))
    expiries = []
    heard.client.message_callback_add("+/+/events", lambda _c, _d, message: expiries.append(message.properties))
    output, late = connect(max_delay=100), event()
    output.send(late, age=101)
    output.send(event(), age=30)
    until(lambda: expiries and output.sent)
    assert [(got["id"], got["late"]) for got in heard.events("late_events")] == [(late.id, True)]
    assert (len(expiries), output.late) == (1, 1) and expiries[0].MessageExpiryInterval <= 70


def test_a_frozen_broker_is_sent_a_whole_window_and_costs_no_event(broker, closing, connect, event, monkeypatch):
    heard, output = closing(Subscriber(broker.start().port)), connect()
    until(lambda: heard.last("/pi/status"))
    published, publish = [], connection.Connection.publish
    monkeypatch.setattr(connection.Connection, "publish", lambda *call: (published.append(call), publish(*call)))
    broker.process.send_signal(signal.SIGSTOP)
    output.send(*(events := [event() for _ in range(50)]))
    until(lambda: len(published) >= connection.MAX_UNANSWERED // 2)  # none of them is answered
    monkeypatch.setattr(connection, "ANSWER_SECONDS", 0.5)
    until(lambda: "does not answer" in (output.error or ""))
    broker.process.send_signal(signal.SIGCONT)
    until(lambda: {got["id"] for got in heard.all_events()} == {each.id for each in events})


def test_events_that_the_broker_refuses_wait_until_it_takes_them(broker, closing, connect, event, tmp_path):
    (acl := tmp_path / "acl").write_text("topic read #\ntopic write homeassistant/#\ntopic write +/+/cameras/#\n")
    heard = closing(Subscriber(broker.start("allow_anonymous true", f"acl_file {acl}").port))
    output = connect(max_delay=1000)
    output.send(*(events := [event() for _ in range(30)]))
    until(lambda: "refuses" in (output.error or ""))
    acl.write_text("topic readwrite #\n")
    broker.process.send_signal(signal.SIGHUP)
    until(lambda: not output.waiting() and len(heard.events()) >= 30)
    assert {got["id"] for got in heard.events()} == {each.id for each in events}


def test_a_killed_service_shows_as_unavailable(broker, closing, spawn, stream):
    heard = closing(Subscriber(broker.start().port))
    running = spawn(f'cameras.door.source = "{stream.url}"\nmqtt = {{host = "127.0.0.1", port = {broker.port}}}')
    until(lambda: sensors(heard).get("door presence") == "ON")
    running.kill()
    until(lambda: sensors(heard)["door presence"] == "unavailable")


def test_a_refused_topic_is_reported_and_the_others_still_work(broker, connect, event, tmp_path, caplog):
    (tmp_path / "acl").write_text("topic readwrite sparsecade/#\n")
    broker.start("allow_anonymous true", f"acl_file {tmp_path / 'acl'}")
    output = connect()
    for _ in range(20):
        output.send(event())
    until(lambda: output.sent == 20)
    assert "refuses messages on homeassistant/" in output.error and len(caplog.messages) == 1


def test_tls_and_credentials(broker, connect, event, tmp_path, caplog):
    cert, key, passwords = (str(tmp_path / name) for name in ("cert.pem", "key.pem", "passwords"))
    request = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(
        [program("openssl"), *request.split(), "-out", cert, "-keyout", key], check=True, capture_output=True
    )
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", passwords, "pi", "hunter2"], check=True)
    broker.start(
        f"certfile {cert}", f"keyfile {key}", f"cafile {cert}", "require_certificate true", f"password_file {passwords}"
    )
    login = {"username": "pi", "cert_file": cert, "key_file": key}
    good = connect(password="hunter2", ca_file=cert, **login)
    good.send(event())
    wrong = connect(device="b", password="hunter3", ca_file=cert, **login)
    untrusted = connect(device="c", password="hunter2", **login)
    until(lambda: good.sent and "Not authorized" in (wrong.error or "") and "verify" in (untrusted.error or ""))
    assert "hunter" not in caplog.text
