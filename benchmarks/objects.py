"""Train on each object set with no option, and measure the model on the set's test photos, beside FastestDet's time.

python benchmarks/objects.py DATA_FOLDER [--sets NAME ...] [--photos N] [--kept]

Training takes minutes for each set. The models and their costs are kept with the results, and --kept measures those
again without training. --photos trains on an even sample of that many of the labelled photos.
"""

import json
import statistics
import tempfile
from pathlib import Path

from common import RESULTS, SPARSECADE, measure, parser_for, print_table, store, stored, vga_frames
from peers import FASTEST_DET
from race import ROUNDS, fastest, race
from sparsecade import Detector
from sparsecade_trainer.evaluation import evaluate

HEADER = ["set", "AP at .5", "at .75", "F1", "best F1", "ms a frame", "against FastestDet", "kB", "seconds", "peak MB"]


def sample(folder: Path, photos: int, scratch: Path) -> Path:
    """A COCO file with some of a folder's photos."""
    coco = json.loads((folder / "annotations.json").read_bytes())
    images = [coco["images"][len(coco["images"]) * n // photos] for n in range(photos)]
    chosen = {image["id"] for image in images}
    coco["images"] = [image | {"file_name": str((folder / image["file_name"]).resolve())} for image in images]
    coco["annotations"] = [mark for mark in coco["annotations"] if mark["image_id"] in chosen]
    (path := scratch / "annotations.json").write_text(json.dumps(coco))
    return path


def trained(folder: Path, photos: int | None, kept: bool) -> tuple[Path, list[float]]:
    """The model's file, and the seconds and megabytes that training took."""
    name = folder.name + (f"-{photos}" if photos else "")
    model = RESULTS / f"{name}.json"
    if not (kept and model.exists()):
        with tempfile.TemporaryDirectory() as scratch:
            labels = sample(folder / "train", photos, Path(scratch)) if photos else folder / "train"
            run = measure(*SPARSECADE, "train", labels, "--out", model)
        store("objects", stored("objects") | {name: [run.seconds, run.megabytes]})
    return model, stored("objects")[name]


def row(data: Path, folder: Path, photos: int | None, kept: bool) -> list[float]:
    model, cost = trained(folder, photos, kept)
    detector = Detector.load(model)
    figures, _ = evaluate(detector, [folder / "test"])
    times = fastest(race(data, {"ours": detector}, [FASTEST_DET], vga_frames(folder / "test", ROUNDS)))
    speed = [times["ours"], times[FASTEST_DET] / times["ours"]]
    return [figures.ap50, figures.ap75, figures.f1, figures.best_f1, *speed, model.stat().st_size / 1000, *cost]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--sets", nargs="+", help="default: every folder in DATA_FOLDER/objects")
    parser.add_argument("--photos", type=int)
    parser.add_argument("--kept", action="store_true")
    options = parser.parse_args()
    names = options.sets or sorted(path.name for path in (options.data / "objects").iterdir() if path.is_dir())
    rows = {name: row(options.data, options.data / "objects" / name, options.photos, options.kept) for name in names}
    rows["mean"] = [statistics.mean(column) for column in zip(*rows.values(), strict=True)]
    formats = [*["{:.3f}"] * 4, "{:.2f}", "{:.1f}x", *["{:.0f}"] * 3]
    print_table(HEADER, ([name, *map(str.format, formats, values)] for name, values in rows.items()))


if __name__ == "__main__":
    main()
