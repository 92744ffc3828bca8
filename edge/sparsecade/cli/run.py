"""`sparsecade run`."""

import logging
import signal
import sys
from pathlib import Path

import click
from click.core import ParameterSource

from sparsecade.cli.options import detector_options


@click.command()
@click.argument("source", required=False)
@click.option("--config", type=click.Path(path_type=Path), metavar="FILE", help="Cameras and outputs, in TOML.")
@click.option("--check", is_flag=True, help="Check the config and its models, compile the kernels, and exit.")
@click.option("--preview", is_flag=True, help="Serve the preview page on http://127.0.0.1:8765/.")
@detector_options
@click.pass_context
def command(
    context: click.Context, source: str | None, config: Path | None, check: bool, preview: bool, **options: object
) -> None:
    """Watch cameras, and print a JSON line when an object enters or leaves.

    SOURCE is a video file, a stream URL, a camera such as /dev/video0, or `pi` for the Raspberry Pi camera.
    A config adds more cameras, zones, MQTT, a webhook and snapshots; what you give here overrides it.
    SIGHUP reads it again.

    \b
    Examples:
      sparsecade run hallway.mp4
      sparsecade run /dev/video0 --min-size 40 --preview
      sparsecade run --config config.toml --check
    """
    if source is None and config is None:
        raise click.UsageError("Give a SOURCE, or --config FILE.")
    if source and source.lower().endswith(".toml"):
        raise click.UsageError("A config is no SOURCE: put --config before it.")
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a reload during a slow start must not end the process

    from sparsecade.service.config_file import assemble
    from sparsecade.service.logs import log
    from sparsecade.service.service import Service

    log.addHandler(logging.StreamHandler(sys.stderr))
    log.setLevel(logging.INFO)
    given = {key: options[key] for key in options if context.get_parameter_source(key) != ParameterSource.DEFAULT}
    service = Service(lambda: assemble(config, source, given, preview))
    if check:
        click.echo(f"The config is sound. {service.config.summary()}", err=True)
        return
    service.handle_signals()
    service.run()
