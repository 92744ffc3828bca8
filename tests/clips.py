"""Small clips in any codec, for the tests of reading video."""

from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from scenes import frame


def walk(count):
    """BGR frames that all differ: a head moves across the wall."""
    return [frame((60 + 280 * step // count, 150)) for step in range(count)]


def encode(path, images, codec="libx264", *, pixels="yuv420p", colours=None, fps=10, **options):
    """`colours` is a pair of FFmpeg's numbers for the colour space and the range. `options` go to the encoder."""
    space, span = colours or (2, 0)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, fps, options={key: str(value) for key, value in options.items()})
        context = stream.codec_context
        context.height, context.width = images[0].shape[:2]
        context.pix_fmt, context.colorspace, context.color_range, context.thread_count = pixels, space, span, 1
        for index, image in enumerate(images):
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "bgr24")
            target = {"dst_colorspace": "itu709" if space == 1 else "itu601", "dst_color_range": span or 1}
            picture = VideoReformatter().reformat(picture, format=pixels, **target)
            picture.pts, picture.time_base = index, Fraction(1, fps)
            container.mux(stream.encode(picture))
        container.mux(stream.encode(None))
    return path
