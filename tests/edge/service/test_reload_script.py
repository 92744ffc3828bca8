"""The unit's ExecReload, against a running service."""

import os
import subprocess
from pathlib import Path

SCRIPT = Path(__file__).parents[3] / "deploy/reload.sh"


def test_a_reload_fails_when_the_config_is_refused(spawn, stream, tmp_path):
    def reload(text):
        running.config.write_text(text)
        unit = {"MAINPID": str(running.process.pid), "RUNTIME_DIRECTORY": str(tmp_path)}
        return subprocess.run([SCRIPT], env=os.environ | unit, capture_output=True, text=True, timeout=120)

    sound = f'[cameras.door]\nsource = "{stream.url}"\n'
    running = spawn(sound, RUNTIME_DIRECTORY=str(tmp_path))
    running.wait_for("enter")
    refused = reload(f"{sound}fsp = 5")
    assert refused.returncode == 1 and "fsp" in refused.stderr
    accepted = reload(f"{sound}fps = 5")
    assert (accepted.returncode, accepted.stderr) == (0, "")
    running.kill()
    assert reload(sound).returncode != 0
