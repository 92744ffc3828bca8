import json

import numpy as np
import pytest

from service_peers import Receiver, Stream, Subscriber, free_port, retained, until
from sparsecade.recognition import write_people
from synthetic_people import enrolled, face

NAME = 'Zoë "Z" a/b <i>#+'


def with_face(person):
    return np.pad(face(person, 9), 48, mode="edge")


@pytest.fixture
def household(tmp_path):
    write_people(tmp_path / "people.bin", enrolled({NAME: 1, "other": 2}))
    return tmp_path / "people.bin"


@pytest.fixture
def door(closing):
    return closing(Stream(with_face(1)))


def test_a_name_reaches_the_outputs_as_text_and_stays_out_of_the_log(household, door, serve, broker, closing, caplog):
    heard, receiver = closing(Subscriber(broker.start().port)), closing(Receiver())
    running = serve(f"""
        cameras.door.source = "{door.url}"
        recognition.people = "people.bin"
        mqtt = {{host = "127.0.0.1", port = {broker.port}}}
        webhook.url = "{receiver.url}"
        snapshots.folder = "shots"
        preview.port = {free_port()}
    """)
    printed = running.wait_for("identified")
    until(lambda: heard.last("/last_person") and json.loads(heard.last("/last_person"))["name"] == NAME)
    until(lambda: printed | {"name": NAME} in heard.events())
    until(lambda: printed | {"name": NAME} in [event for _, _, event in receiver.requests])
    assert running.service.view("door").jpeg()

    write_people(household, enrolled({"other": 2}))
    until(lambda: json.loads(heard.last("/last_person"))["name"] is None)
    running.close()
    assert "name" not in until(lambda: [event for event in heard.events() if event["event"] == "leave"])[0]
    assert running.kinds() == ["enter", "identified", "leave"]
    elsewhere = [message.topic for message in heard.messages], list(household.parent.glob("shots/*"))
    assert "Zo" not in f"{elsewhere} {running.events()} {caplog.text} {running.health()}"


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_no_name_outlives_the_service_on_the_broker(household, door, serve, broker, closing, protocol):
    heard, expiries = closing(Subscriber(broker.start().port)), []
    heard.client.message_callback_add("+/+/cameras/+/last_person", lambda _c, _d, message: expiries.append(message))
    running = serve(f"""
        cameras.door.source = "{door.url}"
        recognition.people = "people.bin"
        mqtt = {{host = "127.0.0.1", port = {broker.port}, protocol = "{protocol}"}}
    """)
    named = until(lambda: [message for message in expiries if b"Zo" in message.payload])[0]
    if protocol == "5":  # so that it goes after a crash too
        assert named.properties.MessageExpiryInterval <= 60
    assert ("Zo" in str(retained(broker.port))) == (protocol == "5")
    running.close()
    assert "Zo" not in str(retained(broker.port))


def test_nobody_is_named_while_the_file_is_damaged_or_gone(household, door, serve):
    running = serve(f'cameras.door.source = "{door.url}"\n[recognition]\npeople = "people.bin"\nprint_names = true')
    sound = household.read_bytes()
    for count, harm in enumerate((lambda: household.write_bytes(sound[:100]), household.unlink), 1):
        assert running.wait_for("identified", count)["name"] == NAME
        harm()
        until(lambda: running.health()["problems"])
        until(lambda: [found.name for found in running.service.view("door").detections] == [None])
        household.write_bytes(sound)
        until(lambda: not running.health()["problems"])


def test_recognition_is_off_unless_configured_and_a_stranger_gets_no_name(household, door, serve):
    def watch_a_while():
        seen = running.health()["cameras"]["door"]["frames"]
        until(lambda: running.health()["cameras"]["door"]["frames"] > seen + 15)

    running = serve(f'cameras.door.source = "{door.url}"')
    running.wait_for("enter")
    watch_a_while()
    write_people(household, enrolled({"other": 2}))
    running.reload(f'cameras.door.source = "{door.url}"\nrecognition.people = "people.bin"')
    until(lambda: running.health()["people"] == 1)
    watch_a_while()
    assert running.kinds() == ["enter"]
