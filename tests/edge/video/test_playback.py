"""A picture arrives as a player would show it, and nothing is decoded that nobody reads."""

import contextlib
import pickle
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clips import encode, walk
from scenes import frame
from service_peers import program
from sparsecade import InputError
from sparsecade.cli.drawn_files import VideoWriter, is_drawing
from sparsecade.io.arrays import as_grey
from sparsecade.video.sources import Frame, Options, decoders, open_source
from sparsecade.video.sources.timing import RateLimit

PICTURE = frame((120, 150))


def ffmpeg(*arguments):
    subprocess.run([program("ffmpeg"), "-v", "error", *arguments], check=True)


def frames_of(path, **options):
    with open_source(path, **options) as source:
        return list(source)


def assert_shows(seen, expected, tolerance=3):
    assert seen.size == expected.shape[1::-1]
    assert cv2.absdiff(seen.image, expected).mean() < tolerance
    assert cv2.absdiff(seen.grey, as_grey(expected)).mean() < tolerance


def test_a_drawn_video_on_a_full_disk_is_one_error_and_spares_the_earlier_one(tmp_path):
    (path := tmp_path / "a.mp4").write_text("earlier")
    writer = VideoWriter(path, SimpleNamespace(options=Options(), fps=10))
    writer._draft.symlink_to("/dev/full")
    with pytest.raises(InputError, match=r"a\.mp4.*No space"), contextlib.closing(writer):
        for index in range(30):
            writer.write(PICTURE, index / 10)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"


def test_threads_that_share_a_frame_convert_it_once_and_never_at_once():
    steps = []

    def convert():
        steps.append("start")
        time.sleep(0.02)
        steps.append("end")
        return PICTURE

    shared = Frame(SimpleNamespace(grey=convert, bgr=convert), 0, 0)
    with ThreadPoolExecutor(4) as pool:
        assert all(each is PICTURE for each in pool.map(lambda name: getattr(shared, name), ["image", "grey"] * 2))
    assert steps == ["start", "end"] * 2


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "colours"),
    [
        ("a.mp4", "libx264", "yuv420p", None),
        ("a.mp4", "libx264", "yuv420p", (1, 1)),
        ("a.mp4", "libx264", "yuv420p", (1, 2)),
        ("a.mkv", "libx264", "yuv422p10le", (1, 1)),
        ("a.mkv", "libx264", "yuv420p10le", (5, 2)),
        ("a.webm", "libvpx-vp9", "yuv420p", (5, 2)),
        ("a.mkv", "libsvtav1", "yuv420p", None),
        ("a.avi", "mjpeg", "yuvj422p", (5, 2)),
        ("a.mov", "png", "rgb24", (0, 2)),
    ],
)
def test_any_codec_depth_and_range_gives_the_same_picture(tmp_path, name, codec, pixels, colours):
    dim = PICTURE // 2
    dim[:100, :100], dim[:100, 100:200] = 5, 250
    seen = frames_of(encode(tmp_path / name, [dim] * 2, codec, pixels=pixels, colours=colours))
    assert len(seen) == 2
    assert_shows(seen[0], dim)
    assert seen[0].grey[50, [50, 150]] == pytest.approx([5, 250], abs=3)
    assert seen[0].image.flags.writeable and seen[0].grey.flags.writeable


@pytest.mark.parametrize("colours", [(1, 1), (5, 1), (1, 2)])
def test_the_stated_colour_space_is_heeded(tmp_path, colours):
    vivid = np.full((64, 64, 3), (40, 200, 60), np.uint8)
    assert cv2.absdiff(frames_of(encode(tmp_path / "a.mp4", [vivid], colours=colours))[0].image, vivid).max() < 6


@pytest.mark.parametrize(("stored", "aspect"), [((200, 300), "2/1"), ((400, 150), "1/2")])
@pytest.mark.parametrize("name", ["a.y4m", "a.mp4", "a.ts"])
def test_pixels_are_made_square(tmp_path, name, stored, aspect):
    cv2.imwrite(str(tmp_path / "a.png"), cv2.resize(PICTURE, stored, interpolation=cv2.INTER_AREA))
    ffmpeg(
        "-loop", "1", "-i", tmp_path / "a.png", "-t", "0.2", "-vf", f"setsar={aspect},format=yuv420p", tmp_path / name
    )
    assert_shows(frames_of(tmp_path / name)[0], PICTURE, 4)


@pytest.mark.parametrize(
    "corner", [(a, 0, 0, b) for a in (1, -1) for b in (1, -1)] + [(0, a, b, 0) for a in (1, -1) for b in (1, -1)]
)
def test_each_display_matrix_turns_and_mirrors_as_ffmpeg_does(tmp_path, corner):
    data = bytearray((path := encode(tmp_path / "a.mp4", [PICTURE])).read_bytes())
    at = data.index(b"tkhd") + 44
    data[at : at + 20] = struct.pack(">5i", *(value << 16 for value in (*corner[:2], 0, *corner[2:])))
    path.write_bytes(data)
    ffmpeg("-i", path, tmp_path / "shown.png")
    shown = cv2.imread(str(tmp_path / "shown.png"))
    assert_shows(frames_of(path)[0], shown)
    assert_shows(frames_of(path, rotation=90)[0], cv2.rotate(shown, cv2.ROTATE_90_CLOCKWISE))


def test_hdr10_is_mapped_to_an_ordinary_screen(tmp_path):
    black, mid_grey, brightest = 0, 0.38, 0.75  # HDR10's values for 0, 26 and 1,000 cd/m2
    bars = np.rint(255 * np.array([black, mid_grey, brightest])).astype(np.uint8).repeat(32)
    plain = encode(tmp_path / "a.mp4", [np.broadcast_to(bars[:, None], (32, 96, 3))])
    ffmpeg("-i", plain, "-c", "copy", "-bsf:v", "h264_metadata=transfer_characteristics=16", tmp_path / "hdr.ts")
    assert frames_of(tmp_path / "hdr.ts")[0].grey[16, 16::32] == pytest.approx([0, 118, 255], abs=5)


def test_interlaced_motion_has_no_comb(tmp_path):
    woven = PICTURE.copy()
    woven[1::2] = frame((150, 150))[1::2]
    planes = cv2.cvtColor(woven, cv2.COLOR_BGR2YUV_I420).tobytes()
    (path := tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W400 H300 F25:1 It A1:1 C420jpeg\nFRAME\n" + planes)
    head, truth = np.s_[105:195, 75:195], as_grey(PICTURE)
    assert (
        cv2.absdiff(frames_of(path)[0].grey, truth)[head].mean() < cv2.absdiff(as_grey(woven), truth)[head].mean() / 3
    )


def test_a_change_of_size_in_mid_stream_is_followed(tmp_path):
    small = cv2.resize(frame((300, 150)), (200, 150), interpolation=cv2.INTER_AREA)
    parts = [encode(tmp_path / "part.ts", [image] * 5).read_bytes() for image in (PICTURE, small, PICTURE)]
    (path := tmp_path / "joined.ts").write_bytes(b"".join(parts))
    seen = frames_of(path)
    for each, expected in zip(seen, [PICTURE] * 5 + [small] * 5 + [PICTURE] * 5, strict=True):
        assert_shows(each, expected, 4)
    assert [each.seconds for each in seen] == pytest.approx(np.arange(15) / 10)


@pytest.mark.parametrize(("name", "codec"), [("a.h264", "libx264"), ("a.avi", "libx264"), ("a.avi", "mpeg4")])
def test_files_without_true_time_stamps_keep_their_rate(tmp_path, name, codec):
    seen = frames_of(encode(tmp_path / name, walk(12), codec, bf=2))
    assert [each.seconds for each in seen] == pytest.approx(np.arange(12) / 10, abs=0.001)


def test_a_name_or_a_title_that_is_no_utf8_does_no_harm(tmp_path):
    path = tmp_path / "caf\udce9.mkv"
    ffmpeg("-i", encode(tmp_path / "a.mp4", [PICTURE]), "-c", "copy", "-metadata", "title=caf\udce9", path)
    assert_shows(frames_of(path)[0], PICTURE, 4)


def test_a_frame_can_be_pickled(tmp_path):
    seen = frames_of(encode(tmp_path / "a.mp4", walk(2)))[1]
    copy = pickle.loads(pickle.dumps(seen))
    assert (copy.index, copy.seconds, np.array_equal(copy.image, seen.image)) == (1, seen.seconds, True)


STRUCTURES = {
    "camera": {"g": 10, "bf": 0, "sc_threshold": 0},
    "b-frames": {"g": 10, "bf": 3, "sc_threshold": 0, "b_strategy": 0},
    "open groups": {"x264-params": "keyint=12:open-gop=1:scenecut=0:b-adapt=0"},
    "intra refresh": {"x264-params": "keyint=10:intra-refresh=1:bframes=0"},
    "all key frames": {"g": 1},
    "one key frame": {"g": 1000, "bf": 0},
}


@pytest.fixture(scope="module")
def structured(tmp_path_factory):
    folder, images = tmp_path_factory.mktemp("clips"), [cv2.pyrDown(image) for image in walk(80)]
    return {name: encode(folder / f"{name}.mp4", images, **options) for name, options in STRUCTURES.items()}


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("max_fps", [0.3, 1, 2, 3, 7, 10, 50])
def test_the_frames_under_a_limit_are_exactly_those_of_a_whole_reading(structured, structure, max_fps):
    whole, thinned = frames_of(structured[structure]), frames_of(structured[structure], max_fps=max_fps)
    for each in thinned:
        assert each.seconds == pytest.approx(whole[each.index].seconds)
        assert np.array_equal(each.grey, whole[each.index].grey)
    expected = 8 * min(max_fps, 10)
    assert 0.8 * expected <= len(thinned) <= expected + 1


@pytest.mark.parametrize(
    ("structure", "max_fps", "most"), [("camera", 1, 20), ("camera", 2, 55), ("all key frames", 2, 18)]
)
def test_frames_that_nothing_reads_are_not_decoded(structured, monkeypatch, structure, max_fps, most):
    packets, decode = [], decoders.SoftwareDecoder.decode
    monkeypatch.setattr(decoders.SoftwareDecoder, "decode", lambda *a, **k: packets.append(a[1]) or decode(*a, **k))
    threads = decoders.SoftwareDecoder.__init__  # frame threads would read ahead, by the number of cores
    monkeypatch.setattr(decoders.SoftwareDecoder, "__init__", lambda *a, **_: threads(*a, frame_threads=False))
    assert len(frames_of(structured[structure], max_fps=max_fps)) >= 8 * max_fps
    assert len(packets) <= most


@given(st.floats(0.2, 60), st.floats(1, 60))
def test_a_limit_lets_through_its_rate_or_the_sources(max_fps, fps):
    limit = RateLimit(max_fps)
    taken = sum(limit.take(index / fps) for index in range(round(30 * fps)))
    assert 0.85 * 30 * min(fps, max_fps) - 1 <= taken <= 30 * max_fps + 2


class StandIn:
    """A hardware decoder that is software inside, with a `fault`."""

    def __init__(self, context, fault):
        self._context, self._fault, self.packets, self.open = context, fault, 0, context.open

    def decode(self, packet):
        self.packets += 1
        if self._fault == "dies" and self.packets > 14:
            raise av.ExternalError(1, "the driver failed")
        frames = [] if self._fault == "silent" else self._context.decode(packet)
        if self._fault != "green":
            return frames
        blank = av.VideoFrame.from_ndarray(np.zeros((225, 200), np.uint8), "yuv420p")
        blank.pts = packet.pts
        return [blank]


@pytest.mark.parametrize(
    ("fault", "packets", "lost"), [(None, 80, 0), ("green", 30, 0), ("silent", 30, 0), ("dies", 15, 6)]
)
def test_a_hardware_decoder_serves_only_while_it_is_right(structured, monkeypatch, fault, packets, lost):
    made, create = [], decoders.LiveDecoder._new_context
    monkeypatch.setattr(decoders, "_distrusted", set())
    monkeypatch.setattr(decoders, "hardware_decoders", lambda codec: [("no such decoder", None), (codec, None)])
    monkeypatch.setattr(
        decoders.LiveDecoder, "_new_context", lambda *a: made.append(StandIn(create(*a), fault)) or made[0]
    )
    with av.open(str(structured["camera"])) as container:
        decoder = decoders.LiveDecoder(container.streams.video[0].codec_context, hardware=True)
        seen = [decoder.keep(f) for packet in container.demux() if packet.size for f in decoder.decode(packet)]
    with av.open(str(structured["camera"])) as container:
        expected = [each.to_ndarray() for each in container.decode()]
    del expected[14 : 14 + lost]
    assert made[0].packets == packets
    assert np.array_equal([each.to_ndarray() for each in seen], expected)


def test_an_accelerator_that_lacks_the_codec_is_not_taken_for_hardware(structured, monkeypatch):
    monkeypatch.setattr(decoders, "_distrusted", set())
    monkeypatch.setattr(decoders, "hardware_decoders", lambda codec: [(codec, decoders.HWAccel("opencl"))])
    with av.open(str(structured["camera"])) as container:
        decoder = decoders.LiveDecoder(container.streams.video[0].codec_context, hardware=True)
        assert len(decoder.decode(next(container.demux()))) == 1
    assert decoder.can_skip


def test_a_live_decoder_takes_up_frame_threads_only_when_it_is_overworked(structured, monkeypatch):
    for load in 0.5, 1.0:
        now = SimpleNamespace(seconds=0.0)
        clocks = SimpleNamespace(
            monotonic=lambda now=now: now.seconds, thread_time=lambda now=now, load=load: load * now.seconds
        )
        monkeypatch.setattr(decoders, "time", clocks)
        with av.open(str(structured["camera"])) as container:
            decoder, count = decoders.LiveDecoder(container.streams.video[0].codec_context, hardware=False), 0
            for packet in container.demux():
                now.seconds += 0.1
                count += len(decoder.decode(packet if packet.size else None))
            assert (count, decoder.context.thread_type.name) == (80, "AUTO" if load == 1 else "SLICE")


def test_a_drawn_video_is_h264_for_browsers_and_keeps_its_frames_times(tmp_path):
    writer = VideoWriter(path := tmp_path / "a.mp4", SimpleNamespace(fps=None, options=Options()))
    times = [100, 100.1, 100.5, 101.5]
    for seconds, size in zip(times, [(401, 301), (401, 301), (200, 150), (400, 300)], strict=True):
        writer.write(cv2.resize(PICTURE, size), seconds)
    writer.close()
    seen, data = frames_of(path), path.read_bytes()
    assert [100 + each.seconds for each in seen] == pytest.approx(times)
    assert_shows(seen[-1], PICTURE, 4)
    assert is_drawing(path)
    assert data.index(b"avc1", 40) < data.index(b"mdat")  # the index comes first, so that it plays as it loads
