"""`sparsecade export`."""

from pathlib import Path

import click

from sparsecade.cli.options import max_size_option, min_size_option, threshold_option
from sparsecade_export.convert import export


@click.command("export")
@click.argument("model", metavar="NAME|FILE")
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="The file to write: FILE.onnx or FILE.json.",
)
@min_size_option
@max_size_option
@threshold_option
def command(model: str, out: Path, min_size: int | None, max_size: int | None, threshold: float | None) -> None:
    """Convert a model to ONNX, or an exported ONNX file back to JSON.

    The ONNX file is the whole detector. It takes `image` (uint8, any size: height x width in grey or, for a colour
    model, height x width x 3 in BGR). It gives `boxes` (n x 4: x, y, width, height), `scores` (n) and `labels`
    (n class numbers). The sizes and the threshold are built into it.

    \b
    Examples:
      sparsecade export face --out face.onnx --min-size 40
      sparsecade export face.onnx --out face.json
    """
    size, matched = export(model, out, min_size=min_size, max_size=max_size, threshold=threshold)
    click.echo(f"Wrote {out} ({size / 1000:.0f} kB).")
    if matched is not None:
        click.echo(f"onnxruntime agrees with the numba runtime on a trial image (boxes compared: {matched}).")
