import shutil
import threading

from msgspec.structs import replace

from service_peers import PATIENCE, Receiver, Subscriber, free_port, until
from sparsecade.model.loading import SHIPPED, load_model


def test_a_bad_config_or_model_leaves_the_old_ones_in_use(serve, stream, tmp_path, caplog):
    model = shutil.copy(SHIPPED / "face.json", tmp_path / "model.json")
    text = f'[cameras.door]\nsource = "{stream.url}"\nmodel = "model.json"\n'
    running = serve(text)
    first = running.wait_for("enter")
    running.reload(text + "treshold = 1")
    until(lambda: "Did you mean `threshold`" in str(running.health()["problems"]))
    model.write_bytes(model.read_bytes()[:200])
    running.reload(text)
    until(lambda: "not a usable model" in str(running.health()["problems"]))
    assert running.kinds() == ["enter"] and caplog.text.count("the old config stays in use") == 2

    changed = replace(load_model("face"), training=[])
    model.write_bytes(changed.encode())
    running.reload(text)
    assert running.wait_for("enter", 2)["model"] == changed.digest() != first["model"]
    assert running.wait_for("leave")["reason"] == "reload" and not running.health()["problems"]


def test_only_what_changed_is_restarted(serve, stream, broker, closing):
    heard, receiver = closing(Subscriber(broker.start().port)), closing(Receiver())
    kept = f'mqtt = {{host = "127.0.0.1", port = {broker.port}}}\ncameras.door.source = "{stream.url}"\n'
    running = serve(f'{kept}cameras.old.source = "{stream.url}"')
    until(lambda: heard.last("/old/status") == heard.last("/door/status") == "online")
    running.reload(f'{kept}cameras.new.source = "{stream.url}"\nwebhook.url = "{receiver.url}"')
    until(lambda: heard.last("/old_count/config") == "" and heard.last("/new/count") == "1" and receiver.requests)
    assert [(event["event"], event["camera"]) for event in running.events()[2:]] == [("leave", "old"), ("enter", "new")]
    assert heard.texts(f"{running.health()['device']}/status") == ["online"]


def test_a_stop_does_not_wait_for_reloads_and_those_that_wait_are_merged(serve, stream, monkeypatch):
    running, reloads, free = serve(f'cameras.door.source = "{stream.url}"'), [], threading.Event()
    running.wait_for("enter")
    monkeypatch.setattr("sparsecade.service.service.prepare", lambda *_: (reloads.append(1), free.wait(PATIENCE)))
    for _ in range(20):
        running.service.reload()
        until(lambda: reloads)
    running.close()
    assert reloads == [1] and running.events("leave")[0]["reason"] == "shutdown"
    free.set()


def test_mending_the_broker_s_port_delivers_what_waited(serve, stream, broker, closing):
    heard, text = closing(Subscriber(broker.start().port)), f'cameras.door.source = "{stream.url}"\n'
    running = serve(f'{text}mqtt = {{host = "127.0.0.1", port = {free_port()}}}')
    entered = running.wait_for("enter")
    until(lambda: "mqtt: is behind by 1 event" in running.health()["problems"])
    running.reload(f'{text}mqtt = {{host = "127.0.0.1", port = {broker.port}, max_delay = 1}}')
    assert until(lambda: heard.events("late_events")) == [entered | {"late": True}]
    until(lambda: not running.health()["problems"])


def test_a_camera_is_back_once_its_address_is_corrected(serve, stream):
    running = serve(f'cameras.door.source = "http://127.0.0.1:{free_port()}"')
    running.wait_for("camera_lost")
    running.reload(f'cameras.door.source = "{stream.url}"')
    running.wait_for("enter")
    assert running.kinds() == ["camera_lost", "camera_back", "enter"]
