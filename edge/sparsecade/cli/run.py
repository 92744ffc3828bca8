"""`sparsecade run`."""

import faulthandler
import logging
import signal
from pathlib import Path

import click
from click.core import ParameterSource

from sparsecade.cli.options import max_size_option, min_size_option, models_option, threads_option, threshold_option
from sparsecade.errors import OptionError, SparsecadeError


@click.command()
@click.argument("source", required=False)
@click.option("--config", type=click.Path(path_type=Path), metavar="FILE", help="Cameras and outputs, in TOML.")
@click.option("--check", is_flag=True, help="Check the config and its models, compile the kernels, and exit.")
@click.option("--preview", is_flag=True, help="Serve the preview page on http://127.0.0.1:8765/.")
@click.option("--send", is_flag=True, help="Send the events of a recording SOURCE to MQTT and the webhook too.")
@models_option
@min_size_option
@max_size_option
@threshold_option
@threads_option
@click.pass_context
def command(
    context: click.Context,
    source: str | None,
    config: Path | None,
    check: bool,
    preview: bool,
    send: bool,
    **options: object,
) -> None:
    """Watch cameras, and print a JSON line when an object enters, leaves or crosses a line.

    SOURCE is a video file, a stream URL, a camera such as /dev/video0, or `pi` for the Raspberry Pi camera.
    A config adds more cameras, zones, counting lines, MQTT, a webhook and snapshots; what you give here overrides it.
    SIGHUP reads it again.

    \b
    Examples:
      sparsecade run hallway.mp4
      sparsecade run /dev/video0 --model person --model face --preview
      sparsecade run --config config.toml --check
    """
    if source is None and config is None:
        raise click.UsageError("Give a SOURCE, or --config FILE.")
    if source and source.lower().endswith(".toml"):
        raise click.UsageError("A config is no SOURCE: put --config before it.")
    early_reloads: list[int] = []  # asked for during a slow start, and served after it
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda number, _: early_reloads.append(number))

    from sparsecade.service.streams import BackgroundLog, fill_closed_descriptors

    fill_closed_descriptors()  # before any library opens a file
    faulthandler.enable(2)  # a library that crashes may say nothing itself

    from sparsecade.service import service
    from sparsecade.service.config import Config
    from sparsecade.service.config_file import assemble
    from sparsecade.service.logs import log
    from sparsecade.service.secrets import redact

    given = {key: options[key] for key in options if context.get_parameter_source(key) != ParameterSource.DEFAULT}
    if isinstance(models := given.pop("models", None), tuple):
        given["model"] = tuple(dict.fromkeys(models))

    def load() -> Config:
        return assemble(config, source, given, preview, send or check)

    log.addHandler(handler := BackgroundLog())
    log.setLevel(logging.INFO)
    try:
        if check:
            service.check(loaded := load())
            handler.flush()
            click.echo(f"The config is sound. {loaded.summary()}", err=True)
        else:
            running = service.Service(load, path=config)
            running.handle_signals()
            if early_reloads:
                running.reload()
            running.run()
    except (SparsecadeError, OSError) as error:
        wrong_call = isinstance(error, OptionError) and config is None  # or the fault may lie in the file
        raise (OptionError if wrong_call else SparsecadeError)(redact(str(error))) from None
    finally:
        handler.flush()
        log.removeHandler(handler)
