"""The options of every command that runs a detector."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from sparsecade.errors import InputError
from sparsecade.parallel import cores

if TYPE_CHECKING:
    from sparsecade.detect.detector import Detector

MAX_PICTURES_AT_ONCE = 8

Command = TypeVar("Command", bound=Callable[..., Any])


class Number(click.FloatRange):
    """A range that also refuses NaN, which passes every comparison of click's."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail(f"must lie between {self.min} and {self.max}, not {value}", param, ctx)
        return number


model_option = click.option(
    "--model", default="face", show_default=True, metavar="NAME|FILE", help="A shipped model, or a model file."
)
models_option = click.option(
    "--model",
    "models",
    multiple=True,
    default=["face"],
    show_default=True,
    metavar="NAME|FILE",
    help="A shipped model, or a model file. Repeat it to run several.",
)
min_size_option = click.option(
    "--min-size", type=click.IntRange(1), metavar="PX", help="Smallest box width.  [default: the model's window]"
)
max_size_option = click.option(
    "--max-size", type=click.IntRange(1), metavar="PX", help="Largest box width.  [default: no limit]"
)
threshold_option = click.option(
    "--threshold", type=Number(0, 1), metavar="T", help="Least score; 0 keeps all.  [default: 0.5]"
)
threads_option = click.option(
    "--threads", type=click.IntRange(1, 256), default=1, show_default=True, metavar="N", help="Threads for each image."
)
no_motion_option = click.option(
    "--no-motion", is_flag=True, help="Scan every frame of a video whole, as a moving camera needs."
)


def detector_options(command: Command) -> Command:
    """Add the options that `Detector.load` takes."""
    return model_option(min_size_option(max_size_option(threshold_option(threads_option(command)))))


def pictures_at_once() -> int:
    """One for each core, unless the user has set --threads."""
    context = click.get_current_context()
    if context.get_parameter_source("threads") is click.core.ParameterSource.COMMANDLINE:
        return context.params["threads"]
    return min(cores(), MAX_PICTURES_AT_ONCE)


def load_detector(model: str, **settings: Any) -> "Detector":
    """The detector for the values of `detector_options`. Settings that it refuses are a wrong call."""
    from sparsecade.detect.detector import Detector  # here, so that --help does not wait for numba
    from sparsecade.model.loading import load_model

    loaded = load_model(model)
    try:
        return Detector(loaded, **settings)
    except InputError as error:
        raise click.UsageError(str(error).replace("max_size", "--max-size")) from error


def load_detectors(models: Sequence[str], **settings: Any) -> list["Detector"]:
    """A detector for each value of `models_option`. A model that is named twice runs once."""
    return [load_detector(model, **settings) for model in dict.fromkeys(models)]
