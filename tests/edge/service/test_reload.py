import shutil

from msgspec.structs import replace

from service_peers import Receiver, Subscriber, free_port, until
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


def test_a_camera_is_back_once_its_address_is_corrected(serve, stream):
    running = serve(f'cameras.door.source = "http://127.0.0.1:{free_port()}"')
    running.wait_for("camera_lost")
    running.reload(f'cameras.door.source = "{stream.url}"')
    running.wait_for("enter")
    assert running.kinds() == ["camera_lost", "camera_back", "enter"]
