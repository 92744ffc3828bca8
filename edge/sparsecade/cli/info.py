"""`sparsecade info`."""

import click
import msgspec

from sparsecade.model.loading import load_model
from sparsecade.model.schema import DEFAULT_THRESHOLD, Model
from sparsecade.wording import printable


def _networks(model: Model) -> list[dict[str, int]]:
    if not model.verifier:
        return []
    return [
        {
            "side": network.side,
            "weights": sum(len(layer.weights) for layer in network.convolutions),
            "multiply_adds": network.multiply_adds(model.verifier.channels),
        }
        for network in model.verifier.networks
    ]


def _facts(model: Model) -> dict[str, object]:
    views = [
        {"layers": [len(layer.features) for layer in view.layers], "mirrored": view.mirrored, "pose": view.pose}
        for view in model.views
    ]
    return {
        "classes": model.classes,
        "window": model.window,
        "layers": views[0]["layers"],
        "views": views,
        "threshold": DEFAULT_THRESHOLD,
        "min_hits": model.min_hits,
        "colour": bool(model.verifier and model.verifier.channels == 3),
        "sizes": model.sizes,
        "networks": _networks(model),
        "hash": model.digest(),
        "version": model.version,
        "training": model.training,
    }


def _describe(model: Model) -> list[str]:
    lines = [f"A {model.window[0]}x{model.window[1]} window; format version {model.version}; hash {model.digest()}"]
    lines.append(f"Classes: {', '.join(model.classes)}")
    if sizes := model.sizes:
        lines.append(
            "Sizes: {:g} to {:g} pixels, and {:.1%} to {:.0%} of the image's".format(*sizes.pixels, *sizes.shares)
        )
    for number, network in enumerate(_networks(model), 1):
        colours = "colour" if model.verifier and model.verifier.channels == 3 else "grey"
        words = "Network {}: {} crops of side {side}, {weights:,} weights, {multiply_adds:,} multiply-adds"
        lines.append(words.format(number, colours, **network))
    for index, view in enumerate(model.views):
        runs = [run for run in model.training if run.view == index]
        rates = [f"{each.hit_rate:14.1%}{each.false_rate:15.1%}" for run in runs for each in run.layers]
        pose = f", tilted {view.pose.tilt:g} degrees" * bool(view.pose.tilt) + ", also run mirrored" * view.mirrored
        pose += ", a {}x{} window".format(*view.window) if view.window else ""
        features = sum(len(layer.features) for layer in view.layers)
        lines += ["", f"View {index + 1}: {len(view.layers)} layers, {features} features{pose}"]
        lines.append("  layer  kind    judges   features  held-out hits  false alarms")
        for n, layer in enumerate(view.layers):
            kind, judges = layer.__struct_config__.tag, "cells" if layer.coarse else "windows"
            held_out = rates[n] if len(rates) == len(view.layers) else ""
            lines.append(f"  {n + 1:5}  {kind!s:8}{judges:9}{len(layer.features):8}{held_out}")
        lines += [
            f"  Trained by the {run.recipe} recipe, seed {run.seed}, on {run.objects:,} objects and "
            f"{run.backgrounds:,} backgrounds from {', '.join(run.data)}. It ended because {run.ending}."
            for run in runs
        ]
    return list(map(printable, lines))


@click.command()
@click.argument("name", metavar="NAME|FILE")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(name: str, as_json: bool) -> None:
    """Describe a shipped model or a model file: its classes, layers and networks, and how it was trained.

    \b
    Example:
      sparsecade info face
    """
    model = load_model(name)
    click.echo(msgspec.json.encode(_facts(model)) if as_json else "\n".join(_describe(model)))
