import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from service_peers import program

PROJECT = Path(__file__).parents[1]
UNIT = PROJECT / "deploy/sparsecade.service"

# A Python whose venvs borrow the test's packages, so that the installer needs no network.
BORROWING_PYTHON = f"""#!/bin/sh
case "$1 $2" in
    "-m venv") mkdir "$3/bin" && cp "$0" "$3/bin/python" ;;
    "-m pip") [ -z "$PIP_FAILS" ] && cp "$STAND_INS/sparsecade" "$(dirname "$0")" ;;
    *) exec "{sys.executable}" "$@" ;;
esac
"""
CONFIG_CHECKER = f"""#!{sys.executable}
import os, pathlib, sys
from sparsecade.service.config_file import read_config
read_config(pathlib.Path(sys.argv[3]))
os.mkdir(cache := os.environ["NUMBA_CACHE_DIR"])
pathlib.Path(cache, "kernel.nbc").touch()
"""


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture
def root(tmp_path):
    program("systemd-sysusers")
    return tmp_path / "scratch root"


@pytest.fixture
def install(root, tmp_path):
    script(tmp_path / "python3", BORROWING_PYTHON)
    script(tmp_path / "sparsecade", CONFIG_CHECKER)

    def install(*arguments, **environment):
        environment |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "STAND_INS": str(tmp_path)}
        command = [PROJECT / "deploy/install.sh", "--root", root, *arguments]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)

    return install


def mode(path):
    return path.stat().st_mode & 0o777


def test_install_upgrade_and_uninstall(install, root):
    assert install().returncode == 0
    config, first = root / "etc/sparsecade/config.toml", (root / "opt/sparsecade/current").resolve()
    assert (root / "etc/systemd/system/sparsecade.service").read_text() == UNIT.read_text()
    assert (root / "usr/local/bin/sparsecade").resolve() == first / "bin/sparsecade"
    assert (mode(config), mode(root / "etc/sparsecade/secrets"), mode(root / "var/lib/sparsecade")) == (
        0o640,
        0o700,
        0o700,
    )
    assert (root / "var/cache/sparsecade/kernel.nbc").exists()

    config.write_text(mine := '[cameras.mine]\nsource = "pi"\n')
    assert install().returncode == 0
    assert config.read_text() == mine and not first.exists() and (root / "usr/local/bin/sparsecade").exists()

    for _ in range(2):
        assert install("--uninstall").returncode == 0
    assert config.read_text() == mine
    assert not [
        *root.glob("opt/*"),
        *root.glob("var/cache/*"),
        *root.glob("etc/systemd/system/*"),
        *root.glob("usr/*/*/*"),
    ]
    assert install("--purge").returncode == 0
    assert not list(root.rglob("*sparsecade*"))


def test_a_failed_upgrade_leaves_the_old_release_in_use(install, root):
    install()
    before = sorted((root / "opt/sparsecade").iterdir())
    assert "pip could not" in install(PIP_FAILS="1").stderr
    (root / "etc/sparsecade/config.toml").write_text("camera = 1")
    assert install().returncode == 1
    assert sorted((root / "opt/sparsecade").iterdir()) == before and (root / "usr/local/bin/sparsecade").exists()


@pytest.mark.parametrize(("machine", "bits"), [("armv7l", 32), ("aarch64", 32)])
def test_a_32_bit_system_is_refused_first(install, root, tmp_path, machine, bits):
    script(tmp_path / "uname", f"#!/bin/sh\necho {machine}")
    script(tmp_path / "getconf", f"#!/bin/sh\necho {bits}")
    result = install()
    assert result.returncode == 1 and "64-bit" in result.stderr and not root.exists()


def test_a_wrong_call(install):
    assert install("--unistall").returncode == install("--people").returncode == 2


def test_the_people_file_is_for_the_service_alone(install, root):
    install()
    stored, people = PROJECT / "tests/fixtures/v1/people.bin", root / "var/lib/sparsecade/people.bin"
    assert install("--people", stored).returncode == 0
    refusal = install("--people", UNIT)
    assert refusal.returncode == 1 and len(refusal.stderr.splitlines()) == 1
    assert people.read_bytes() == stored.read_bytes() and mode(people) == 0o600
    if os.getuid() == 0:
        assert f"sparsecade:x:{people.stat().st_uid}:" in (root / "etc/passwd").read_text()


@pytest.mark.skipif(not os.environ.get("CI"), reason="downloads the libraries; runs when CI is set")
def test_a_real_install_starts_without_compiling(root):
    command = [PROJECT / "deploy/install.sh", "--root", root, "--python", sys.executable]
    subprocess.run(command, check=True)
    check = [
        root / "usr/local/bin/sparsecade",
        "run",
        "--config",
        root / "etc/sparsecade/config.toml",
        "--check",
        "--preview",
    ]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(root / "var/cache/sparsecade")}
    result = subprocess.run(check, capture_output=True, text=True, env=environment)
    assert result.stderr.startswith("The config is sound")
    shutil.rmtree(root)


def test_the_unit_is_valid_and_hardened(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/sparsecade/current/bin/sparsecade", sys.executable))
    analyze = program("systemd-analyze")
    verified = subprocess.run([analyze, "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, verified.stdout + verified.stderr) == (0, "")
    report = subprocess.run([analyze, "security", "--offline=true", unit], capture_output=True, text=True).stdout
    assert float(re.search(r"exposure level for \S+ (\d+\.\d)", report)[1]) <= 2.5
