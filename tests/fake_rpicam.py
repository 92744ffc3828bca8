"""A stand-in for `rpicam-vid`: its camera list, and raw full-range YUV420 frames with rows padded as on a Pi 5."""

import argparse
import itertools
import json
import os
import sys
import time
from pathlib import Path

VALUES = {"camera": int, "timeout": int, "width": int, "height": int, "framerate": float, "ev": float, "mode": str}
LISTING = """Available cameras
-----------------
0 : imx219 [3280x2464 10-bit RGGB] (/base/i2c@88000/imx219@10)
    Modes: 'SRGGB10_CSI2P' : 640x480 [206.65 fps - (1000, 752)/1280x960 crop]
                             1640x1232 [41.85 fps - (0, 0)/3280x2464 crop]

1 : imx708 [4608x2592 10-bit RGGB] (/base/i2c@80000/imx708@1a)
    Modes: 'SRGGB10_CSI2P' : 1536x864 [120.13 fps - (768, 432)/3072x1728 crop]
                             2304x1296 [56.03 fps - (0, 0)/4608x2592 crop]
"""


def install(folder, monkeypatch, picture=None, frames=None, then="exit"):
    """Put the stand-in on PATH. It shows the image file `picture`, or else grey.

    After `frames` frames it will "exit" with an error, or "stall". Returns the file in which each run that
    streams leaves its options and its `pid`, as JSON.
    """
    folder.mkdir(parents=True, exist_ok=True)
    record, program = folder / "rpicam-vid.json", folder / "rpicam-vid"
    call = (str(record), picture and str(picture), frames, then)
    home = str(Path(__file__).parent)
    program.write_text(
        f"#!{sys.executable}\nimport sys\nsys.path.append({home!r})\nimport fake_rpicam\nfake_rpicam.main{call!r}\n"
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return record


def frame_bytes(picture, width, height):
    stride = -(-width // 128) * 128
    if picture is None:
        return bytes([128]) * (stride * height * 3 // 2)
    import cv2

    image = cv2.resize(cv2.imread(picture), (width, height), interpolation=cv2.INTER_AREA)
    padded = cv2.copyMakeBorder(image, 0, 0, 0, stride - width, cv2.BORDER_CONSTANT)
    luma, red, blue = cv2.split(cv2.cvtColor(padded, cv2.COLOR_BGR2YCrCb))  # full range, as in a JPEG
    halved = (cv2.resize(plane, (stride // 2, height // 2), interpolation=cv2.INTER_AREA) for plane in (blue, red))
    return b"".join(plane.tobytes() for plane in (luma, *halved))


def main(record, picture, frames, then):
    parser = argparse.ArgumentParser()
    for flag in ("--list-cameras", "--nopreview", "--flush"):
        parser.add_argument(flag, action="store_true")
    for name, kind in VALUES.items():
        parser.add_argument(f"--{name}", type=kind)
    parser.add_argument("--codec", choices=["yuv420"])
    parser.add_argument("--exposure", choices=["normal", "sport", "long"])
    parser.add_argument("-o", "--output", choices=["-"])
    options = parser.parse_args()
    if options.list_cameras:
        print(LISTING)
        return
    Path(record).write_text(json.dumps(vars(options) | {"pid": os.getpid()}))
    print("[0:00:01.5] [77]  INFO Camera camera_manager.cpp:297 libcamera v0.3", file=sys.stderr)
    frame = frame_bytes(picture, options.width, options.height)
    for index in itertools.islice(itertools.count(), frames):
        print(f"#{index} ({options.framerate:.2f} fps) exp 33251.00 ag 8.00 dg 1.00", file=sys.stderr)
        sys.stdout.buffer.write(frame)
        sys.stdout.buffer.flush()
        time.sleep(1 / options.framerate)
    if then == "stall":
        print("ERROR: Device timeout detected, attempting a restart!!!", file=sys.stderr, flush=True)
        time.sleep(60)
    sys.exit("ERROR: *** failed to acquire camera ***")
