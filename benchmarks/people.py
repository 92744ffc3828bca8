"""Average precision for people, beside FastestDet, at an intersection over union of 0.5.

python benchmarks/people.py DATA_FOLDER [--model NAME|FILE]

Boxes count as they are drawn, and again after one shift and stretch for the style of the set's boxes.
"""

from accuracy import scenes
from common import label, parser_for, print_table
from peers import FASTEST_DET, peer
from sparsecade import Detector
from sparsecade_trainer.evaluation.measure import score_scenes

SETS = {"INRIA": ("pedestrians/inria-test", 1), "walkway": ("video/walkway.json", 8)}  # and every n-th picture


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--model", default="person", help="a name or a file")
    options = parser.parse_args()
    detectors = {
        label(options.model): Detector.load(options.model, threshold=0).detect,
        FASTEST_DET: peer(FASTEST_DET, options.data, low_threshold=True),
    }
    rows = []
    for name, detect in detectors.items():
        sets = [scenes(options.data / path, detect, every) for path, every in SETS.values()]
        figures = [score_scenes(each, 0, fit_boxes=fitted) for each in sets for fitted in (False, True)]
        rows.append([name, *(f"{each.average_precision:.3f}" for each in figures)])
    print_table(["detector", *(name + suffix for name in SETS for suffix in ("", ", boxes fitted"))], rows)


if __name__ == "__main__":
    main()
