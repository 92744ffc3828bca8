import contextlib
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparsecade import InputError
from sparsecade.service import names
from sparsecade.service.config import Config
from sparsecade.service.config_file import assemble, read_config
from sparsecade.service.tables import all_tables

PROJECT = Path(__file__).parents[3]
STORED = PROJECT / "tests/fixtures/v1/config.toml"
DOOR = '[cameras.door]\nsource = "pi"\n'
ZONE = "[cameras.door.zones.step]\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "config.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return assemble(tmp_path / "config.toml", None, {})

    return read


def test_the_stored_config_still_opens():
    config = read_config(STORED)
    door = config.cameras["Front door"]
    assert (door.source, door.min_size, door.fps, door.rotation) == ("pi", 40, 10, 180)
    assert door.zones["step"].polygon == ((0, 0.5), (1, 0.5), (1, 1), (0, 1))
    assert door.zones["poster"].ignore
    assert config.cameras["bench"].model == str(STORED.parent / "model.json")
    assert (config.mqtt.secure, config.webhook.retries, config.snapshots.megabytes) == (True, 2, 50)
    assert config.device.full_id == "porch-1"


def test_everything_optional_is_off_by_default(read):
    for config in (read(DOOR), read_config(PROJECT / "deploy/config.toml")):
        assert not any((config.mqtt, config.webhook, config.snapshots, config.preview, config.recognition))
    assert read(DOOR + "[preview]").preview.host == "127.0.0.1"


@pytest.fixture
def secrets(tmp_path):
    (tmp_path / "secrets").mkdir()
    for name in ("camera", "mqtt", "preview", "webhook"):
        (tmp_path / "secrets" / name).write_bytes(b"\xef\xbb\xbfp@ss/word#0123456789\r\n")


def test_the_example_config_is_sound_with_all_its_settings_switched_on(read, secrets):
    config = read(re.sub(r"(?m)^#(?=\S)", "", (PROJECT / "deploy/config.toml").read_text()))
    assert all((config.mqtt, config.webhook, config.snapshots, config.preview, config.recognition))


@pytest.mark.parametrize("page", ["service.md", "raspberry-pi.md"])
def test_the_configs_in_the_docs_are_sound(read, secrets, page):
    blocks = re.findall(r"(?s)```toml\n(.*?)```", (PROJECT / "docs" / page).read_text())
    assert blocks
    for block in blocks:
        assert read(block if "source =" in block else DOOR + block).cameras


def test_the_manual_names_every_key():
    manual = (PROJECT / "docs/service.md").read_text()
    for keys, table in all_tables(Config):
        for key in table.__struct_fields__ if keys else ():
            assert f"`{key}`" in manual or f"[cameras.NAME.{key}." in manual


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DOOR + "minsize = 3", "cameras.door.minsize: unknown key. Did you mean `min_size`?"),
        (DOOR + "FPS = 3", "Did you mean `fps`?"),
        (DOOR.replace("cameras", "camera"), "camera: unknown key. Did you mean `cameras`?"),
        (DOOR + '[MQTT]\nhost = "a"', "Did you mean `mqtt`?"),
        (DOOR + ZONE + "fps = 3", "cameras.door.zones.step.fps: unknown key. It belongs under [cameras.NAME]."),
        (DOOR + "threshold = 50", "cameras.door.threshold: Expected `float` <= 1.0"),
        (DOOR + "fps = nan", "cameras.door.fps: "),
        (DOOR + "rotation = 45", "cameras.door.rotation: must be one of 0, "),
        (DOOR + ZONE + "polygon = [[0, 0], [640, 0], [640, 480]]", "polygon: must be 3 to 256 corners"),
        (DOOR + "model = []", "cameras.door.model: must be a name or file in quotes, or a list"),
        (DOOR + 'model = ["face", "face"]', "cameras.door: `model` names one model twice"),
        (DOOR + "lines.gate.points = [[0, 0], [640, 0]]", "cameras.door.lines.gate.points: must be two points"),
        (DOOR + "lines.gate.points = [[0, 1], [0, 1]]", "cameras.door.lines.gate: the two `points` are the same"),
        (DOOR + "lines.gate.point = [[0, 0], [0, 1]]", "Did you mean `points`?"),
        ('[cameras."front door"]\nfps = 3', 'cameras."front door".source: this key is required'),
        ('[[cameras]]\nsource = "pi"', "cameras: must be a table, headed [cameras.NAME]"),
        ('[cameras]\nsource = "pi"', "cameras.source: must stand in a table headed [cameras.NAME]"),
        (DOOR + DOOR.replace("door", "Door"), "too alike"),
        (DOOR + '[mqtt]\nhost = "mqtt://a:1883"', "mqtt.host: must be a name or an address"),
        (DOOR + '[mqtt]\nhost = "a"\ntopic_prefix = "a/#"', "mqtt.topic_prefix: must be"),
        (DOOR + '[mqtt]\nhost = "a"\npassword = "hunter2"', "mqtt: `password` needs a `username`"),
        (DOOR + '[mqtt]\nhost = "a"\npassword = "{secret:gone}"', "mqtt.password: "),
        (DOOR + '[mqtt]\nhost = "a"\npassword = "{secret:../config.toml}"', "a secret's name is a file name"),
        (DOOR + '[webhook]\nurl = "http://me:hunter2/x"', "webhook: `url` must look like"),
        (DOOR + '[webhook]\nurl = "file:///hunter2"', "webhook: `url` must look like"),
        (DOOR + '[webhook]\nurl = "http://a"\nheaders = {A = "hunter2\\nB: c"}', "webhook.headers.A: must be ASCII"),
        (DOOR + '[preview]\nhost = "0.0.0.0"', "preview: a `host` beyond loopback needs a `token`"),
        (DOOR + '[preview]\ntoken = "hunter2"', "preview.token: must be 16 or more"),
        ("version = 2\nnew = 1", "upgrade sparsecade"),
        ("", "cameras: there is none"),
        ("[cameras.door]\nsource = pi", "line 2"),
        (DOOR + "fps =\u00a05", "There stands a no-break space"),
        (DOOR + "model = \u201cface\u201d", "There stands a left double quotation mark"),
        (DOOR.encode("utf-16"), "Save it as UTF-8"),
        pytest.param("a = " + "[" * 5000, "nested too deeply", id="nested"),
        pytest.param("a" + ".a" * 100_000 + " = 1", "limit of 1000 dots", id="dotted"),
        pytest.param("#" * 300_000, "limit of 256 kB", id="long"),
    ],
)
def test_an_error_names_the_key_and_no_secret(read, text, message):
    with pytest.raises(InputError) as caught:
        read(text)
    assert message in str(caught.value)
    assert "hunter2" not in str(caught.value) and "\n" not in str(caught.value)


def test_a_file_reads_the_same_however_it_was_typed_or_saved(read):
    clean = read('[cameras.door]\nsource = "0"\nfps = 5.0\n[mqtt]\nhost = "a"\nport = 1884\nprotocol = "5"')
    typed = "\ufeff\r\n[cameras.door]\r\n\tsource=0\r\nfps = 5\r\n[mqtt]\r\nhost='a'\r\nport = \"1884\"\r\nprotocol = 5"
    assert read(typed) == clean


def test_paths_start_at_the_config(read, tmp_path):
    config = read('[cameras.a]\nsource = "clip.mp4"\nmodel = "m.json"\n[snapshots]\nfolder = "shots"\n' + DOOR)
    found = (config.cameras["a"].source, config.cameras["a"].model, config.snapshots.folder)
    assert found == tuple(str(tmp_path / name) for name in ("clip.mp4", "m.json", "shots"))
    assert (config.cameras["door"].source, config.cameras["door"].model) == ("pi", "face")


def test_several_models_and_a_counting_line(read, tmp_path):
    door = read(DOOR + 'model = ["face", "m.json"]\nlines.gate.points = [[0.5, 0], [0.5, 1]]').cameras["door"]
    assert door.models == ("face", str(tmp_path / "m.json")) and door.lines["gate"].points == ((0.5, 0), (0.5, 1))
    assert read(DOOR).cameras["door"].models == ("face",)


def test_secrets_come_from_files_or_from_systemd(read, secrets, tmp_path, monkeypatch):
    text = '[cameras.a]\nsource = "rtsp://me:{secret:mqtt}@cam/1"\n[mqtt]\nhost = "a"\nusername = "me"\n'
    text += 'password = "{secret:mqtt}"\ncert_file = "me.pem"\nkey_file = "secrets/mqtt"'
    config = read(text)
    assert config.mqtt.password == "p@ss/word#0123456789"
    assert config.cameras["a"].source == "rtsp://me:p%40ss%2Fword%230123456789@cam/1"
    (tmp_path / "secrets_mqtt").write_text("handed over\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert (read(text).mqtt.password, read(text).mqtt.key_file) == ("handed over", str(tmp_path / "secrets_mqtt"))


def test_the_command_line_overrides_the_file(read, tmp_path):
    read(DOOR + "min_size = 30\nmax_size = 90")
    door = assemble(tmp_path / "config.toml", "clip.mp4", {"min_size": 50}).cameras["door"]
    assert (door.source, door.min_size, door.max_size) == ("clip.mp4", 50, 90)
    with pytest.raises(InputError, match="2 cameras"):
        assemble(STORED, "clip.mp4", {})


def test_two_devices_of_one_name_get_different_ids(tmp_path, monkeypatch):
    monkeypatch.setattr(names, "_IDENTITY_FILES", [tmp_path / "missing", tmp_path / "serial"])
    ids = []
    for serial in ("10000000a1", "10000000b2", "10000000a1"):
        (tmp_path / "serial").write_text(serial)
        ids.append(names.device_id("raspberrypi"))
    assert ids[0] == ids[2] != ids[1]


@given(st.text(min_size=1), st.text(min_size=1))
def test_slugs_are_plain_and_distinct(one, other):
    assert re.fullmatch(r"[A-Za-z0-9_-]{1,71}", names.slug(one))
    assert (names.slug(one) == names.slug(other)) == (one.replace(" ", "_") == other.replace(" ", "_"))


VALUES = [
    "0",
    "-1",
    "1e999",
    "nan",
    "true",
    '""',
    '"\\u0000"',
    '"{secret:}"',
    "[]",
    "[[1]]",
    "{}",
    "{a = {}}",
    "2020-01-01",
]


@settings(max_examples=300)
@given(st.data())
def test_a_mangled_config_is_read_or_refused(tmp_path_factory, data):
    lines = STORED.read_bytes().splitlines()
    index = data.draw(st.integers(0, len(lines) - 1))
    new_value = st.sampled_from(VALUES).map(lambda value: lines[index].partition(b"=")[0] + b"=" + value.encode())
    lines[index] = data.draw(new_value | st.sampled_from(lines) | st.binary(max_size=20))
    path = tmp_path_factory.getbasetemp() / "mangled.toml"
    path.write_bytes(b"\n".join(lines))
    with contextlib.suppress(InputError):
        assert isinstance(read_config(path), Config)
