import json

import pytest

from service_peers import Receiver, Subscriber, free_port, until
from sparsecade import InputError
from sparsecade.service.config_file import read_config

SECRET = "Hunter2 k3y/Zq9=="


def leaks(*things):
    return [piece for piece in ("hunter2", "k3y", "zq9") if piece in str(things).lower()]


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "secrets").mkdir()

    def secret(name, value=SECRET):
        (tmp_path / "secrets" / name).write_text(value)
        return f"{{secret:{name}}}"

    return secret


def test_no_secret_reaches_any_output_wherever_it_stands(secret, spawn, broker, closing, tmp_path):
    heard, receiver, nowhere = closing(Subscriber(broker.start().port)), closing(Receiver(404)), free_port()
    (tmp_path / "file").touch()
    text = f"""
        device.name = "{secret("key")}"
        mqtt = {{host = "127.0.0.1", port = {broker.port}}}
        webhook.url = "{secret("hook", f"{receiver.url}/hunter2k3y")}"
        cameras.path.source = "rtsp://127.0.0.1:{nowhere}/{secret("key")}?enableSrtp"
        cameras.query.source = "http://127.0.0.1:{nowhere}/?{secret("key")}"
        cameras.login.source = "rtsp://{secret("key")}@127.0.0.1:{nowhere}/"
        cameras.whole.source = "{secret("url", f"rtsp://127.0.0.1:{nowhere}/k3y/zq9")}"
        cameras.typed.source = "rtsp://127.0.0.1:{nowhere}/live/hunter2"
        cameras.device.source = "/dev/video{secret("key")}"
    """
    running = spawn(text)
    running.wait_for("camera_lost", 6)
    running.config.write_text(f'{text}cameras.path.model = "{secret("key")}.json"')
    running.process.send_signal(1)
    until(lambda: "old config" in (heard.last("/health") or "") and len(receiver.accepted) == 6)
    running.close()
    problems = json.loads(heard.last("/health"))["problems"]
    assert any(problem.startswith(f"camera path: rtsp://127.0.0.1:{nowhere}: ") for problem in problems)
    stored = [path.read_bytes() for path in tmp_path.parent.glob("state*/**/*.*") if path.is_file()]
    assert not leaks(running.log(), running.events(), heard.messages, receiver.accepted, stored)


@pytest.mark.parametrize("key", ["rotation", "fps", "zones.a.polygon", "exposure"])
def test_a_refused_value_is_not_quoted(secret, tmp_path, key):
    (tmp_path / "c.toml").write_text(f'[cameras.a]\nsource = "pi"\n{key} = "{secret("key")}"')
    with pytest.raises(InputError, match=key) as caught:
        read_config(tmp_path / "c.toml")
    assert not leaks(caught.value)
