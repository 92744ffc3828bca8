"""Several services on one host."""

import errno

import pytest

from service_peers import Subscriber, retained, until
from sparsecade import InputError
from sparsecade.service.config import DeviceTable
from sparsecade.service.config_file import read_config
from sparsecade.service.state.instance import Instance, state_root


@pytest.fixture
def instance(tmp_path, broker, closing):
    """Gives a config's instance and its device id."""

    def instance(file, camera, more=""):
        text = f'{more}\nmqtt = {{host = "127.0.0.1", port = {broker.port}}}\ncameras.{camera}.source = "pi"'
        (tmp_path / file).write_text(text)
        config = read_config(tmp_path / file)
        made = closing(Instance(config, tmp_path / file, keeps_state=True))
        made.remember(config := made.identified(config))
        return made, config.device.full_id

    return instance


def test_two_services_keep_their_own_sensors(serve, stream, broker, closing):
    heard = closing(Subscriber(broker.start().port))
    text = f'mqtt = {{host = "127.0.0.1", port = {broker.port}}}\ncameras.NAME.source = "{stream.url}"'
    both = [serve(text.replace("NAME", name), name) for name in ("door", "yard")]
    until(lambda: heard.last("/door/count") == heard.last("/yard/count") == "1")
    assert both[0].health()["device"] == DeviceTable().full_id != both[1].health()["device"]
    assert (
        len([topic for topic in retained(broker.port) if topic.endswith(("door_count/config", "yard_count/config"))])
        == 2
    )
    assert "offline" not in heard.texts(f"{both[0].health()['device']}/status")


def test_ids_and_folders_stay_with_their_configs_in_any_order_of_starting(instance, tmp_path):
    first, plain = instance("a.toml", "door")
    first.close()
    second, apart = instance("b.toml", "yard")
    second.close()
    assert plain == DeviceTable().full_id != apart
    (tmp_path / "b.toml").unlink()
    moved, edited = instance("c.toml", "yard"), instance("a.toml", "porch")
    assert [(made.folder, name) for made, name in (moved, edited)] == [(second.folder, apart), (first.folder, plain)]


def test_the_services_of_two_users_find_each_other(instance, tmp_path, monkeypatch):
    _, plain = instance("a.toml", "door")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "other"))
    assert instance("b.toml", "door")[1] != plain


def test_a_chosen_id_is_not_taken_from_a_running_service(instance):
    instance("a.toml", "door", 'device.id = "pi"')
    with pytest.raises(InputError, match="another service"):
        instance("b.toml", "yard", 'device.id = "pi"')


def test_a_state_folder_that_cannot_be_made_is_a_problem_but_no_end(serve, stream, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "config.toml"))
    running = serve(f'cameras.door.source = "{stream.url}"')
    running.wait_for("enter")
    assert "outbox: cannot keep events in" in str(running.health()["problems"])


def test_a_service_that_started_on_a_full_disk_is_known_again(serve, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    text = 'cameras.door.source = "/dev/video987"'
    with monkeypatch.context() as patch:
        patch.setattr("sparsecade.service.state.instance.write_atomically", full)
        running = serve(text)
        running.wait_for("camera_lost")
        assert "No space" in str(running.health()["problems"])
    until(lambda: "No space" not in str(running.health()["problems"]))
    running.close()
    serve(text)
    assert len(list(state_root().iterdir())) == 1
