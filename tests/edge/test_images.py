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
from PIL import Image, ImageOps

from sparsecade.errors import InputError
from sparsecade.io.images import find_files, find_images, read_header, read_image

pytestmark = pytest.mark.filterwarnings("ignore:::PIL.Image", "ignore:::PIL.TiffImagePlugin")

COLOUR = cv2.resize(np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8), (96, 64))
GREY = cv2.cvtColor(COLOUR, cv2.COLOR_BGR2GRAY)
RGB = Image.fromarray(COLOUR[..., ::-1])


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
    assert error_of(read_image(tmp_path / name), GREY) <= tolerance
    assert error_of(read_image(str(tmp_path / name), colour=True), COLOUR) <= tolerance
    assert read_image(tmp_path / name).flags.writeable


@pytest.mark.parametrize("suffix", ["png", "tif", "pnm"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("clean", [GREY, COLOUR], ids=["grey", "colour"])
def test_deep_images_keep_the_bits_in_use(tmp_path, suffix, bits, clean):
    cv2.imwrite(str(path := tmp_path / f"a.{suffix}"), np.rint(clean / 255 * (2**bits - 1)).astype(np.uint16))
    assert np.array_equal(read_image(path, colour=clean.ndim == 3), clean)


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
    assert np.array_equal(read_image(tmp_path / "a.png"), np.where(alpha, GREY, 255))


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
    assert error_of(read_image(path), upright) < 3
    assert read_header(path)[:2] == upright.shape[::-1]


@pytest.mark.parametrize("orientation", [3, 6])
def test_a_deep_colour_tiff_is_turned_once(tmp_path, orientation):
    pixels = (COLOUR[..., ::-1].astype("<u2") * 257).tobytes()
    tags = {256: 96, 257: 64, 258: 16, 259: 1, 262: 2, 273: 8, 274: orientation, 277: 3, 278: 64, 279: len(pixels)}
    directory = struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", k, 4, 1, v) for k, v in tags.items())
    (tmp_path / "a.tif").write_bytes(b"II*\0" + struct.pack("<I", 8 + len(pixels)) + pixels + directory + bytes(4))
    assert np.array_equal(read_image(tmp_path / "a.tif"), np.rot90(GREY, {3: 2, 6: -1}[orientation]))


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
        image = read_image(path)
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
