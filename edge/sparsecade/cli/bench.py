"""`sparsecade bench`."""

import click
import msgspec

from sparsecade.bench.report import Report, measure
from sparsecade.cli.options import min_size_option, models_option


def _describe(report: Report) -> list[str]:
    device, holds = report.device, report.holds
    lines = [f"CPU: {device.cpu}; {device.cores} cores; {device.vector_instructions} vector instructions"]
    if device.temperature_celsius is not None:
        throttling = "unknown" if device.throttling is None else ", ".join(device.throttling) or "none"
        lines.append(f"Temperature: {device.temperature_celsius:.0f} C. Throttling: {throttling}")
    for name, start in (("First", report.first_start), ("Cached", report.cached_start)):
        memory = f", peak memory {start.peak_memory_mb:.0f} MB" if start.peak_memory_mb else ""
        lines.append(f"{name} start: {start.seconds:.1f} s{memory}")
    lines += ["", "ms a frame               without motion         with motion"]
    lines.append("size        threads     median      99%      median      99%")
    lines += [
        f"{f'{whole.width}x{whole.height}':12}{whole.threads:7}"
        f"{whole.median_ms:11.2f}{whole.p99_ms:9.2f}{moving.median_ms:12.2f}{moving.p99_ms:9.2f}"
        for whole, moving in zip(report.timings[::2], report.timings[1::2], strict=True)
    ]
    lines += ["", "Mean ms for each step at {}x{}, with motion and one thread:".format(*report.steps_size)]
    lines.append("  " + ", ".join(f"{step} {ms:.3f}" for step, ms in report.steps_ms.items() if ms))
    rate = f"{holds.width}x{holds.height} at {holds.fps:g} frames a second"
    return [*lines, "", f"On half a core, with the whole picture moving, this device holds {rate}."]


@click.command()
@click.argument("source", required=False)
@models_option
@min_size_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(source: str | None, models: tuple[str, ...], min_size: int | None, as_json: bool) -> None:
    """Measure this device, and say which frame size and rate it can hold.

    It needs no camera. With a SOURCE, as `detect` takes one, it times your own picture and its decoding.

    \b
    Examples:
      sparsecade bench
      sparsecade bench /dev/video0 --model person --model face --json
    """
    report = measure(source, list(dict.fromkeys(models)), min_size, lambda phase: click.echo(f"{phase}...", err=True))
    click.echo(msgspec.json.encode(report) if as_json else "\n".join(_describe(report)))
