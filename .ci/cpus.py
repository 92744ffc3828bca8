"""Check that the runtime finds the same on every kind of CPU, and that its hot loops on ARM are vector code.

python .ci/cpus.py ARM_PYTHON

`.ci/aarch64` makes ARM_PYTHON. The x86 kinds run on this machine, with numba held to their instructions.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from llvmlite.binding import get_host_cpu_features
from matplotlib import cbook

from sparsecade import read_image

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from verifier_oracle import agree

ARM = "Cortex-A72"
X86 = {  # numba's name for the CPU, its features, and how it should look up a table
    "generic x86": ("x86-64", "", None),
    "SSE4.2": ("x86-64-v2", "+sse4.2,+ssse3,+popcnt", r"\spshufb\s.*xmm"),
    "AVX2": ("x86-64-v3", "+avx2", r"\svpshufb\s.*ymm"),
}
X86_DOT_PRODUCTS = {"+avxvnni": "vpdpbusd", "+avx512f,+avx512bw": "vpmaddubsw"}
# A kernel, the most instructions that the loop may have, and those on vector registers that it must have.
NEON_LOOPS = {
    "colour conversion": ("sum_blocks", 80, {"ld3", "umlal"}),
    "integral images": ("scan_tiles", 600, {"add", "uzp1", "uzp2"}),
    "a feature and its table": ("scan_tiles", 180, {"add", "sub", "tbl"}),
    "a crop's rows": ("look_within_budget", 110, {"tbl", "mla"}),
    "a convolution's inputs": ("look_within_budget", 130, {"smull", "smlal", "sadalp"}),
}


def probe(python: str, photo: Path, cpu: str = "", features: str = "") -> dict:
    """What `probe.py` reports. It compiles anew, since a cached kernel keeps no assembly."""
    held = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features} if cpu else {}
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | held | {"NUMBA_CACHE_DIR": cache}
        return json.loads(
            subprocess.check_output([python, Path(__file__).with_name("probe.py"), photo], env=environment)
        )


def dot_product(python: str, cpu: str, features: str) -> str:
    """The assembly of a dot product that `probe_bytes.py` found right."""
    environment = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    return subprocess.check_output([python, Path(__file__).with_name("probe_bytes.py")], env=environment, text=True)


def can_run(features: str) -> bool:
    return all(get_host_cpu_features().get(each) for each in ["sse2", *re.findall(r"\+([^,]+)", features)])


def loops(assembly: str) -> Iterator[list[str]]:
    """The instructions from each label to a later branch back to it."""
    instructions: list[str] = []
    labels = {}
    for line in map(str.strip, assembly.splitlines()):
        if line.endswith(":"):
            labels[line[:-1]] = len(instructions)
        elif line and not line.startswith("."):
            instructions.append(line)
            if (target := line.split()[-1]) in labels:
                yield instructions[labels[target] :]


def on_vectors(loop: list[str]) -> set[str]:
    return {line.split()[0] for line in loop if re.search(r"\bv\d+\.\d+[bhs]\b", line)}


def checks(reports: dict[str, dict]) -> Iterator[tuple[str, bool]]:
    """Each claim, and whether it holds."""
    own = reports.pop("this CPU")
    expected, verified = own["found"], own["verified"]
    yield f"each of {len(expected)} models finds something", all(expected.values())
    for name, report in reports.items():
        yield f"{name} gives the same {sum(map(len, expected.values()))} detections", report["found"] == expected
        close = all(agree(report["verified"][model], found) for model, found in verified.items())
        yield f"{name} gives the verifiers' {sum(map(len, verified.values()))} detections, but for rounding", close
        if name in X86 and (pattern := X86[name][2]):
            yield f"{name} shuffles bytes", bool(re.search(pattern, report["assembly"]["scan_tiles"]))
    for name, (kernel, longest, wanted) in NEON_LOOPS.items():
        found = any(
            len(loop) <= longest and wanted <= on_vectors(loop) for loop in loops(reports[ARM]["assembly"][kernel])
        )
        yield f"the loop over {name} is NEON, with {', '.join(sorted(wanted))}", found


def main() -> None:
    runs = {ARM: (sys.argv[1],), "this CPU": (sys.executable,)}
    for name, (cpu, features, _) in X86.items():
        if can_run(features):
            runs[name] = (sys.executable, cpu, features)
        else:
            print(f"skipped: this machine cannot run {name}")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        photo = Path(folder) / "photo.npy"
        np.save(photo, read_image(Path(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)), colour=True))
        reports = pool.map(lambda run: probe(run[0], photo, *run[1:]), runs.values())
        results = dict(checks(dict(zip(runs, reports, strict=True))))
    results["a Cortex-A76 multiplies bytes with sdot"] = "sdot" in dot_product(sys.argv[1], "cortex-a76", "")
    for features, instruction in X86_DOT_PRODUCTS.items():
        if can_run(features):
            assembly = dot_product(sys.executable, "x86-64-v3", features)
            results[f"{features} multiplies bytes with {instruction}"] = instruction in assembly
    for claim, holds in results.items():
        print("ok:" if holds else "FAILED:", claim)
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main()
