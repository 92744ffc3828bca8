"""The CPU and, on a Raspberry Pi, its heat and its power supply."""

import contextlib
import platform
import re
import subprocess
from pathlib import Path

import msgspec
import numba
from llvmlite import binding

from sparsecade.parallel import cores

_VECTORS = {"avx512f": "AVX-512", "avx2": "AVX2", "ssse3": "SSSE3", "sse2": "SSE2"}
_THROTTLING = ("under-voltage", "frequency capped", "throttled", "temperature limit")  # by bit
_SINCE_BOOT = 16  # bits further up


class Device(msgspec.Struct):
    """The last two are None off a Pi. `throttling` is empty when all is well."""

    cpu: str
    cores: int
    vector_instructions: str
    temperature_celsius: float | None
    throttling: list[str] | None


def describe_device(root: Path = Path("/")) -> Device:
    """The device as it is now. `root` holds `proc` and `sys`."""
    board = _text(root / "proc/device-tree/model").rstrip("\0")
    named = re.search(r"(?m)^model name\s*: (.+)", _text(root / "proc/cpuinfo"))
    cpu = named[1] if named else f"{platform.machine()} {binding.get_host_cpu_name()}"
    heat = _text(root / "sys/class/thermal/thermal_zone0/temp").strip()
    is_pi = board.startswith("Raspberry Pi")
    return Device(
        f"{board}, {cpu}" if board else cpu,
        cores(),
        _vector_instructions(),
        int(heat) / 1000 if is_pi and heat.isdecimal() else None,
        _throttling() if is_pi else None,
    )


def peak_megabytes() -> float | None:
    """The most memory that this process has held, on Linux."""
    found = re.search(r"VmHWM:\s*(\d+) kB", _text(Path("/proc/self/status")))
    return round(int(found[1]) * 1024 / 1e6, 1) if found else None


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text(errors="replace")
    return ""


def _vector_instructions() -> str:
    """The widest that numba compiles for."""
    if platform.machine() in ("aarch64", "arm64"):
        return "NEON"
    features = numba.config.CPU_FEATURES
    features = (binding.get_host_cpu_features().flatten() if features is None else features).split(",")
    return next((name for feature, name in _VECTORS.items() if f"+{feature}" in features), "baseline")


def _throttling() -> list[str] | None:
    try:
        answer = subprocess.run(["vcgencmd", "get_throttled"], capture_output=True, text=True, timeout=5).stdout
        bits = int(answer.partition("=")[2], 16)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
    return [
        name if bits >> bit & 1 else f"{name} since boot"
        for bit, name in enumerate(_THROTTLING)
        if (bits | bits >> _SINCE_BOOT) >> bit & 1
    ]
