import json
import re
import signal
import subprocess
import time

import jinja2
import pytest

from service_peers import Subscriber, program, until
from sparsecade.service.config import Mqtt
from sparsecade.service.events import Event, Parcel, Presence
from sparsecade.service.outputs import mqtt

SEEN = {"door": Presence(online=True, count=1, zones={"step": 0})}


def parcel(age=0):
    return Parcel(Event(event="enter", device="pi", camera="door", model="m"), made=time.monotonic() - age)


@pytest.fixture
def connect(broker, monkeypatch):
    """Starts an output of its own to the test's broker."""
    monkeypatch.setattr(mqtt, "RETRY_SECONDS", 0.1)
    outputs = []

    def connect(cameras=SEEN, device="pi", **settings):
        output = mqtt.MqttOutput(Mqtt(host="127.0.0.1", port=broker.port, **settings), device, "Pi", dict)
        outputs.append(output)
        output.show(cameras, naming=True)
        output.start()
        return output

    yield connect
    for output in outputs:
        output.close()
        assert output.join(60)


def sensors(subscriber):
    """Each discovered sensor's state, worked out the way Home Assistant does it."""
    latest = {message.topic: message.text for message in subscriber.messages}
    states = {}
    for config in (json.loads(text) for topic, text in latest.items() if topic.endswith("/config") and text):
        assert config["availability_mode"] == "all"
        states[config["name"]] = "unavailable"
        if all(latest.get(entry["topic"]) == "online" for entry in config["availability"]):
            value = latest[config["state_topic"]]
            template = jinja2.Template(config.get("value_template", "{{ value }}"))
            states[config["name"]] = template.render(value=value, value_json=json.loads(value or "null"))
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
    occupied = {"door presence": "ON", "door count": "1", "door left presence": "ON", "door left count": "1"}
    occupied |= {"door right presence": "OFF", "door right count": "0"}
    until(lambda: sensors(heard) == occupied)
    stream.fault = "end"
    until(lambda: set(sensors(heard).values()) == {"unavailable"})
    stream.fault = None
    until(lambda: sensors(heard) == occupied)
    assert "0" not in heard.texts("/door/count")

    stream.show(scene())
    until(lambda: sensors(heard)["door presence"] == "OFF")
    running.close()
    until(lambda: heard.last(f"{running.health()['device']}/status") == "offline")
    assert heard.events() == running.events()


def test_ids_are_plain_and_unique_whatever_the_names(broker, closing, connect):
    heard = closing(Subscriber(broker.start().port))
    name = '"/#+<b>{{ 1 }}'
    cameras = {
        "a": Presence(online=True, zones={"b": 0}),
        "a_b": Presence(),
        name: Presence(online=True, last_person=name),
    }
    connect(cameras, "one"), connect(cameras, "two")
    until(lambda: heard.last("/one/status") == heard.last("/two/status") == "online")
    ids = [json.loads(text)["unique_id"] for text in heard.texts("/config")]
    assert len(set(ids)) == len(ids) == 2 * 11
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
def test_a_broker_that_is_down_at_the_start_or_restarts(broker, closing, connect, caplog, protocol):
    output = connect(protocol=protocol)
    until(lambda: "refused" in (output.error or ""))
    for sent in (1, 2):
        output.put(parcel())
        heard = closing(Subscriber(broker.start().port))
        until(lambda: sensors(heard).get("door presence") == "ON" and not output.error)  # noqa: B023
        until(lambda: output.sent + output.late == sent)  # noqa: B023
        broker.stop()
        until(lambda: output.error)
    assert 2 <= len(caplog.messages) <= 6


def test_a_late_event_goes_to_a_topic_of_its_own_and_a_fresh_one_expires(broker, closing, connect):
    heard = closing(Subscriber(broker.start().port))
    expiries = []
    heard.client.message_callback_add("+/+/events", lambda _c, _d, message: expiries.append(message.properties))
    output, late = connect(max_delay=100), parcel(age=101)
    output.put(late)
    output.put(parcel(age=30))
    until(lambda: expiries and output.sent)
    assert [event["id"] for event in heard.events("late_events")] == [late.event.id]
    assert (len(expiries), output.late) == (1, 1) and expiries[0].MessageExpiryInterval <= 70


def test_a_frozen_broker_costs_only_the_oldest_events_and_they_are_counted(broker, connect, monkeypatch):
    monkeypatch.setattr(mqtt, "ANSWER_SECONDS", 0.5)
    monkeypatch.setattr(mqtt.MqttOutput, "capacity", 10)
    broker.start()
    output = connect()
    output.put(parcel())
    until(lambda: output.sent)
    broker.process.send_signal(signal.SIGSTOP)
    for _ in range(50):
        output.put(parcel())
    until(lambda: "does not answer" in (output.error or ""))
    broker.process.send_signal(signal.SIGCONT)
    until(lambda: output.sent + output.late + output.dropped == 51)
    assert output.health()["dropped"] in (39, 40)


def test_a_killed_service_shows_as_unavailable(broker, closing, spawn, stream):
    heard = closing(Subscriber(broker.start().port))
    running = spawn(f'cameras.door.source = "{stream.url}"\nmqtt = {{host = "127.0.0.1", port = {broker.port}}}')
    until(lambda: sensors(heard).get("door presence") == "ON")
    running.kill()
    until(lambda: sensors(heard)["door presence"] == "unavailable")


def test_a_refused_topic_is_reported_and_the_others_still_work(broker, connect, tmp_path, caplog):
    (tmp_path / "acl").write_text("topic readwrite sparsecade/#\n")
    broker.start("allow_anonymous true", f"acl_file {tmp_path / 'acl'}")
    output = connect()
    for _ in range(20):
        output.put(parcel())
    until(lambda: output.sent == 20)
    assert "refuses messages on homeassistant/" in output.error and len(caplog.messages) == 1


def test_tls_and_credentials(broker, connect, tmp_path, caplog):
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
    good.put(parcel())
    wrong = connect(device="b", password="hunter3", ca_file=cert, **login)
    untrusted = connect(device="c", password="hunter2", **login)
    until(lambda: good.sent and "Not authorized" in (wrong.error or "") and "verify" in (untrusted.error or ""))
    assert "hunter" not in caplog.text
