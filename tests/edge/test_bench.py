import json
import os
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from scenes import visit, write_clip
from sparsecade.bench import frames, report, start
from sparsecade.bench.device import describe_device
from sparsecade.cli import main


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.setattr(frames, "FRAMES", (4, 4))
    monkeypatch.setattr(report, "time_starts", lambda models: (start.Start(9.0, 250.0), start.Start(0.8, 180.0)))
    return lambda *arguments: CliRunner().invoke(main, ["bench", *map(str, arguments)], catch_exceptions=False)


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def test_it_needs_no_data_and_ends_with_advice(bench):
    lines = bench().stdout.splitlines()
    assert "First start: 9.0 s, peak memory 250 MB" in lines
    assert {line.split()[0] for line in lines if line[:1].isdigit()} == {"320x240", "640x480", "1280x720", "1920x1080"}
    assert lines[-1].endswith("frames a second.")


def test_a_source_is_timed_at_its_own_size_and_below(bench, tmp_path):
    result = json.loads(
        bench(write_clip(tmp_path / "a.avi", visit()), "--model", "face", "--model", "eyes", "--json").stdout
    )
    assert {(each["width"], each["height"]) for each in result["timings"]} == {(320, 240), (400, 300)}
    assert list(result["steps_ms"]) == ["read", "motion", "scan", "verify", "group", "track", "plan"]
    assert all(ms > 0 for step, ms in result["steps_ms"].items() if step != "verify")


def test_a_missing_source_fails_at_once(bench):
    result = bench("absent.mp4")
    assert (result.exit_code, result.stderr) == (1, "Error: absent.mp4: No such file or directory\n")


def test_a_trial_start_reports_its_memory():
    assert start._time_start(["face"], os.environ.get("NUMBA_CACHE_DIR", "")).peak_memory_mb > 50


@pytest.mark.parametrize(
    ("ms", "expected"), [((1, 4, 12), (1280, 30)), ((6, 24, 90), (640, 20)), ((49, 99, 499), (320, 10))]
)
def test_the_advice_is_the_largest_smooth_size(ms, expected):
    timings = [frames.Timing(width, 1, 1, False, 9, t, t, t, 1) for width, t in zip((320, 640, 1280), ms, strict=True)]
    advice = frames.advise(timings)
    assert (advice.width, advice.fps) == expected


def test_a_pi_tells_its_heat_and_throttling(tmp_path, monkeypatch):
    assert describe_device(tmp_path).throttling is None
    for name, text in {
        "proc/device-tree/model": "Raspberry Pi 4\0",
        "sys/class/thermal/thermal_zone0/temp": "61500\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    script(tmp_path / "vcgencmd", "echo throttled=0x50001")
    monkeypatch.setenv("PATH", str(tmp_path))
    device = describe_device(tmp_path)
    assert (device.temperature_celsius, device.throttling) == (61.5, ["under-voltage", "throttled since boot"])
    assert device.cpu.startswith("Raspberry Pi 4, ")


@pytest.mark.skipif(Path("/opt/sparsecade").exists(), reason="the script would run the installed service's program")
def test_the_script_passes_its_arguments_on(tmp_path):
    script(tmp_path / "sparsecade", 'printf "%s|" "$@"')
    command = [Path(__file__).parents[2] / "deploy/bench.sh", "my clip.mp4", "--json"]
    assert subprocess.check_output(command, env={"PATH": str(tmp_path)}) == b"bench|my clip.mp4|--json|"
