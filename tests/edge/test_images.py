import io
import os
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from sparsecade import Detector, InputError
from sparsecade.io.arrays import as_grey, checked_pixels
from sparsecade.io.images import find_files, find_images, read_header, read_image

pytestmark = pytest.mark.filterwarnings("ignore:::PIL.Image", "ignore:::PIL.TiffImagePlugin")

COLOUR = cv2.resize(np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8), (96, 64))
GREY = cv2.cvtColor(COLOUR, cv2.COLOR_BGR2GRAY)
RGB = Image.fromarray(COLOUR[..., ::-1])


def write_tiff(folder, pixels, **named_tags):
    """An uncompressed 96x64 file, with any tags."""
    data, channels = pixels.tobytes(), pixels.size // (96 * 64)
    tags = {256: 96, 257: 64, 258: 8 * pixels.itemsize, 259: 1, 262: 2 if channels > 1 else 1, 273: 8}
    tags |= {277: channels, 278: 64, 279: len(data)} | {ExifTags.Base[name]: v for name, v in named_tags.items()}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in sorted(tags.items()))
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    (path := folder / "a.tif").write_bytes(b"II*\0" + struct.pack("<I", 8 + len(data)) + data + directory)
    return path


def error_of(a, b):
    assert (a.shape, a.dtype) == (b.shape, b.dtype)
    return np.abs(a.astype(int) - b).mean()


@pytest.mark.parametrize(
    ("name", "mode", "options", "tolerance"),
    [
        ("ünï 顔.PNG", "RGB", {}, 0),
        ("a.png", "RGBA", {}, 0),
        ("a.png", "P", {}, 6),
        ("a.gif", "P", {}, 6),
        ("a.bmp", "RGB", {}, 0),
        ("a.ppm", "RGB", {}, 0),
        ("a.tif", "RGB", {"compression": "tiff_lzw"}, 0),
        ("a.tif", "CMYK", {}, 0),
        ("a.webp", "RGB", {"lossless": True}, 0),
        ("a.jpg", "RGB", {"quality": 98, "progressive": True}, 3),
        ("a.jpg", "CMYK", {"quality": 98}, 2),
        ("png-inside.jpg", "RGB", {"format": "PNG"}, 0),
    ],
)
def test_every_format_reads_like_a_clean_file(tmp_path, name, mode, options, tolerance):
    RGB.convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name, **options)
    assert error_of(read_image(tmp_path / name, colour=False), GREY) <= tolerance
    assert error_of(read_image(str(tmp_path / name)), COLOUR) <= tolerance
    assert read_image(tmp_path / name).flags.writeable


@pytest.mark.parametrize("suffix", ["png", "tif", "pnm"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("clean", [GREY, COLOUR], ids=["grey", "colour"])
def test_deep_images_keep_the_bits_in_use(tmp_path, suffix, bits, clean):
    cv2.imwrite(str(path := tmp_path / f"a.{suffix}"), np.rint(clean / 255 * (2**bits - 1)).astype(np.uint16))
    assert np.array_equal(read_image(path), clean)


def test_a_pgm_with_its_own_maximum_and_a_float_tiff(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 96 64 4095\n" + np.rint(GREY / 255 * 4095).astype(">u2").tobytes())
    Image.fromarray((GREY / 255).astype(np.float32)).save(tmp_path / "a.tif")
    assert np.array_equal(read_image(tmp_path / "a.pgm"), GREY)
    assert np.array_equal(read_image(tmp_path / "a.tif"), GREY)


@pytest.mark.parametrize("factor", [1, 257])
def test_what_lies_under_transparent_pixels_stays_hidden(tmp_path, factor):
    alpha = np.where(np.arange(96) < 40, 0, 255) * np.ones((64, 1), int)
    pixels = (np.dstack([COLOUR, alpha]) * factor).astype(np.uint8 if factor == 1 else np.uint16)
    cv2.imwrite(str(tmp_path / "a.png"), pixels)
    assert np.array_equal(read_image(tmp_path / "a.png", colour=False), np.where(alpha, GREY, 255))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "heic"])
def test_exif_orientation_is_applied_once(tmp_path, orientation, suffix):
    pytest.importorskip("pillow_heif").register_heif_opener()
    tagged = RGB.copy()
    tagged.getexif()[0x0112] = orientation
    tagged.save(
        path := tmp_path / f"a.{suffix}",
        exif=tagged.getexif().tobytes(),
        **({"quality": 95} if suffix != "tif" else {}),
    )
    upright = np.array(ImageOps.exif_transpose(tagged).convert("L"))
    assert error_of(read_image(path, colour=False), upright) < 3
    assert read_header(path)[:2] == upright.shape[::-1]


@pytest.mark.parametrize("orientation", [3, 6])
def test_a_deep_colour_tiff_is_turned_once(tmp_path, orientation):
    path = write_tiff(tmp_path, COLOUR[..., ::-1].astype("<u2") * 257, Orientation=orientation)
    assert np.array_equal(read_image(path), np.rot90(COLOUR, {3: 2, 6: -1}[orientation]))


DEEP = GREY.astype("<u2") * 16


@pytest.mark.parametrize(
    ("pixels", "tags", "expected"),
    [
        (4095 - DEEP, {"PhotometricInterpretation": 0}, GREY),
        (GREY.astype("<u4") * 0x01010101, {}, GREY),
        (DEEP.astype("<i2"), {"SampleFormat": 2}, GREY),
        (DEEP.astype("<i2") - 2048, {"SampleFormat": 2}, cv2.normalize(GREY, None, 0, 255, cv2.NORM_MINMAX)),
        (GREY.astype("<f4") / 200, {"SampleFormat": 3}, cv2.convertScaleAbs(GREY, alpha=255 / 200)),
        (np.dstack([DEEP, DEEP, DEEP, 0 * DEEP]), {"ExtraSamples": 0}, GREY),
    ],
    ids=["white is zero", "32 bits", "signed", "below zero", "floats over 1", "a spare channel"],
)
def test_unusual_deep_layouts_are_read_rightly(tmp_path, pixels, tags, expected):
    assert error_of(read_image(write_tiff(tmp_path, pixels, **tags), colour=False), expected) < 1


@pytest.mark.parametrize(
    ("pixels", "tags"),
    [
        (np.dstack([DEEP] * 3), {"PlanarConfiguration": 2}),
        (np.dstack([DEEP] * 4), {"PhotometricInterpretation": 5}),
        (GREY.astype("<f8"), {"SampleFormat": 3}),
        (GREY, {"Compression": 50002}),
    ],
    ids=["planes", "cmyk", "doubles", "jpeg xl"],
)
def test_an_unsupported_tiff_is_not_called_damaged(tmp_path, pixels, tags):
    with pytest.raises(InputError, match=r"not supported.*Save it as"):
        read_image(write_tiff(tmp_path, pixels, **tags))


@pytest.mark.parametrize("header", [b"\xff\xc0\0\x11\x0c", b"\xff\xc5\0\x11\x08", b"\xff\xf7\0\x11\x08"])
def test_an_unsupported_jpeg_is_not_called_damaged(tmp_path, header):
    RGB.save(path := tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes().replace(b"\xff\xc0\0\x11\x08", header))
    with pytest.raises(InputError, match=r"not supported.*Save it as"):
        read_image(path)


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
@pytest.mark.parametrize("clean", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("fault", [np.s_[5, 5], np.s_[:3, :3], np.s_[:, 7]], ids=["pixel", "cluster", "column"])
def test_stuck_pixels_do_not_darken_a_deep_image(tmp_path, bits, clean, fault):
    expected = cv2.resize(clean, (200, 100))
    deep = expected.astype(np.uint16) << bits - 8
    deep[fault], expected[fault] = 65535, 255
    cv2.imwrite(str(path := tmp_path / "a.png"), deep)
    assert np.array_equal(read_image(path), expected)


def test_a_small_bright_object_is_no_stuck_pixel(tmp_path):
    night = cv2.resize(GREY, (400, 300)) // 100
    night[100:120, 100:120] = GREY[:20, :20] // 2 + 128
    cv2.imwrite(str(path := tmp_path / "a.png"), night.astype(np.uint16) * 257)
    assert np.array_equal(read_image(path), night)


@given(st.integers(0, 1000), st.sampled_from([30, 75, 95]), st.sampled_from([0, 2]))
def test_a_vivid_jpegs_colours_have_the_grey_that_it_stores(tmp_path_factory, seed, quality, subsampling):
    vivid = np.random.default_rng(seed).choice(np.uint8([0, 3, 128, 250, 255]), (12, 16, 3)).repeat(3, 0).repeat(3, 1)
    path = tmp_path_factory.getbasetemp() / "vivid.jpg"
    Image.fromarray(vivid).save(path, quality=quality, subsampling=subsampling)
    stored = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    assert np.array_equal(read_image(path, colour=False), stored)
    assert np.array_equal(as_grey(read_image(path)), stored)
    plain = cv2.imread(str(path))
    unclipped = ((plain > 0) & (plain < 255)).all(axis=2)
    assert cv2.absdiff(read_image(path), plain)[unclipped].max() <= 1


def test_a_grey_model_finds_the_same_in_colour_in_grey_and_in_a_pillow_image(portrait):
    detector = Detector.load("face", threshold=0)
    if detector.needs_colour:
        pytest.skip("the face model reads colour")
    found = detector.detect(read_image(portrait, colour=False))
    assert found == detector.detect(read_image(portrait)) != []
    assert detector.detect(Image.open(portrait))[0].box == pytest.approx(found[0].box, abs=2)


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_grey_file_is_grey_unless_colour_is_asked_for(tmp_path, suffix):
    cv2.imwrite(str(path := tmp_path / f"a.{suffix}"), GREY)
    assert (read_image(path).shape, read_image(path, colour=True).shape) == (GREY.shape, COLOUR.shape)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "RGBX", "CMYK", "YCbCr", "HSV", "LAB", "P", "L", "LA", "I", "F"])
def test_a_pillow_image_of_any_mode_is_taken(mode):
    pixels = checked_pixels(RGB.convert(mode, palette=Image.Palette.ADAPTIVE))
    assert error_of(pixels, GREY if mode in ("L", "LA", "I", "F") else COLOUR) < (6 if mode == "P" else 2)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_pillow_image_is_turned_as_its_file_is(tmp_path, suffix):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    RGB.save(path := tmp_path / f"a.{suffix}", exif=exif)
    for image in Image.open(path), ImageOps.exif_transpose(Image.open(path)):
        assert np.array_equal(checked_pixels(image), np.rot90(COLOUR, -1))


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the memory as Linux does")
def test_a_lack_of_memory_is_named_and_spoils_no_later_read(tmp_path):
    paths = [tmp_path / name for name in ("large.jpg", "large.png", "small.png")]
    for path, side in zip(paths, (6000, 6000, 50), strict=True):
        cv2.imwrite(str(path), np.zeros((side, side), np.uint8))
    code = """if True:
        import resource, sys
        from sparsecade import InputError, read_image
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 25_000_000, -1))
        for path in sys.argv[1:]:
            try:
                print(read_image(path).shape)
            except InputError as error:
                print(error)
    """
    lines = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True, text=True).stdout.splitlines()
    assert ["not enough memory" in line for line in lines] == [True, True, False]


def test_data_after_a_jpeg_changes_nothing(tmp_path):
    RGB.save(tmp_path / "a.jpg")
    (tmp_path / "motion.jpg").write_bytes((tmp_path / "a.jpg").read_bytes() + b"a phone's video clip")
    assert error_of(read_image(tmp_path / "motion.jpg"), read_image(tmp_path / "a.jpg")) < 0.1


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "bmp"])
@pytest.mark.parametrize("share", [0, 0.01, 0.8])
def test_a_file_cut_short_is_named_in_one_line(tmp_path, capfd, suffix, share):
    RGB.save(path := tmp_path / f"cut.{suffix}")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(InputError, match=rf"\A\S*cut\.{suffix}: [^\n]+\Z"):
        read_image(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    RGB.save(path := tmp_path / "huge.png")
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(InputError, match="limit of 120 megapixels"):
        read_image(path)


def test_a_huge_jpeg_is_refused_from_its_header(tmp_path):
    RGB.save(path := tmp_path / "huge.jpg")
    path.write_bytes(path.read_bytes().replace(struct.pack(">BHH", 8, 64, 96), struct.pack(">BHH", 8, 30000, 30000)))
    with pytest.raises(InputError, match="limit of 120 megapixels"):
        read_image(path)


def test_heic_without_its_library_names_the_extra(tmp_path):
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(100))
    code = "import sys; sys.modules['pillow_heif'] = None; from sparsecade import read_image; read_image(sys.argv[1])"
    run = subprocess.run([sys.executable, "-c", code, tmp_path / "a.heic"], capture_output=True, text=True)
    assert "a.heic: HEIC needs the 'train' extra" in run.stderr.splitlines()[-1]


@given(st.sampled_from(["JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "PPM"]), st.randoms(use_true_random=False))
def test_damage_gives_an_image_or_an_input_error(tmp_path_factory, form, random):
    RGB.save(file := io.BytesIO(), form)
    data = bytearray(file.getvalue())
    for _ in range(4):
        data[random.randrange(200)] = random.randrange(256)
    (path := tmp_path_factory.getbasetemp() / "fuzzed").write_bytes(data)
    try:
        image = read_image(path, colour=False)
    except InputError as error:
        assert str(error).startswith(str(path))
    else:
        assert (image.ndim, image.dtype) == (2, np.uint8)


def test_folders_give_pictures_in_natural_order_without_litter(tmp_path):
    litter = ["Thumbs.db", "._a.jpg", ".cache/a.jpg", "__MACOSX/a.jpg", "@eaDir/a.jpg", "notes.txt"]
    for name in ["f10.jpg", "F9.JPG", "sub/b.webp", "clip.MP4", *litter]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.jpg")
    assert [path.name for path in find_images(tmp_path)] == ["F9.JPG", "f10.jpg", "b.webp"]
    assert [path.name for path in find_files(tmp_path)] == ["clip.MP4", "F9.JPG", "f10.jpg", "b.webp"]
