"""The `sparsecade` command. Each subcommand is a module with a `command`, loaded only when it is called."""

import atexit
import errno
import gc
import sys
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

import click

from sparsecade.errors import MissingExtraError, OptionError, SparsecadeError


class _Entry(NamedTuple):
    module: str
    extra: str | None
    summary: str


COMMANDS = {
    "detect": _Entry("sparsecade.cli.detect", None, "Find objects in images, videos or a camera's picture."),
    "identify": _Entry("sparsecade.cli.identify", None, "Name the faces of enrolled people."),
    "run": _Entry("sparsecade.cli.run", "service", "Watch cameras and report who enters and leaves."),
    "info": _Entry("sparsecade.cli.info", None, "Describe a model."),
    "bench": _Entry("sparsecade.cli.bench", None, "Measure what this device can do."),
    "train": _Entry("sparsecade_trainer.cli.train", "train", "Train a detector on your pictures."),
    "eval": _Entry("sparsecade_trainer.cli.evaluate", "train", "Measure a model on labelled pictures."),
    "export": _Entry("sparsecade_export.cli", "train", "Convert a model to ONNX, or back to JSON."),
    "enroll": _Entry("sparsecade_trainer.cli.enroll", "train", "Learn people's faces from a folder."),
    "people": _Entry("sparsecade.cli.people", None, "List or remove enrolled people."),
}


def _missing_extra(name: str, error: ModuleNotFoundError) -> SparsecadeError:
    if name in COMMANDS and (extra := COMMANDS[name].extra):
        return MissingExtraError(f"sparsecade {name}", extra)
    return SparsecadeError(f"{error}: the installation is incomplete. In the sparsecade folder, run: pip install .")


def _import_for_good(name: str) -> ModuleType:
    """The garbage collector would spend a third of a short run on numba's objects, at the import and at the exit."""
    if name not in sys.modules:
        atexit.register(gc.freeze)
        gc.disable()
        try:
            import_module(name)
            gc.freeze()
        finally:
            gc.enable()
    return sys.modules[name]


def _explain(error: OSError) -> str:
    """The cause, after the file that it is about. Only a write to standard output finds a disk full and names none."""
    if not error.filename and error.errno in (errno.ENOSPC, errno.EDQUOT):
        sys.stdout = None  # or the flush at the exit would fail again
        return f"standard output: {error.strerror}"
    return f"{error.filename}: {error.strerror}" if error.filename else str(error)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if (entry := COMMANDS.get(cmd_name)) is None:
            return None
        try:
            return _import_for_good(entry.module).command
        except ModuleNotFoundError as error:
            raise _missing_extra(cmd_name, error) from error

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, entry.summary) for name, entry in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except ModuleNotFoundError as error:  # a command may import its libraries only when it runs
            raise click.ClickException(str(_missing_extra(ctx.invoked_subcommand or "", error))) from error
        except BrokenPipeError:
            raise  # click ends quietly
        except OptionError as error:
            raise click.UsageError(str(error)) from error
        except SparsecadeError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            raise click.ClickException(_explain(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="sparsecade", prog_name="sparsecade")
def main() -> None:
    """Train a detector for faces, people or your own objects, and run it fast on a small CPU.

    \b
    Example:
      sparsecade detect photo.jpg --draw out
    """
