import os
import platform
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
    "-m pip") echo "$TMPDIR" >"$STAND_INS/pip-tmp"; [ -z "$PIP_FAILS" ] && cp "$STAND_INS/sparsecade" "${{0%/*}}" ;;
    *) exec "{sys.executable}" "$@" ;;
esac
"""
CONFIG_CHECKER = f"""#!{sys.executable}
import os, pathlib, sys
from sparsecade.service.config_file import read_config
read_config(pathlib.Path(sys.argv[3]))
os.makedirs(cache := os.environ["NUMBA_CACHE_DIR"], exist_ok=True)  # numba makes it when a kernel is imported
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


def test_install_upgrade_and_uninstall(install, root, tmp_path):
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
    assert (tmp_path / "pip-tmp").read_text() == f"{first}/tmp\n" and not (first / "tmp").exists()
    for command in re.findall(r"^Exec\w+=/(\S+)", UNIT.read_text(), re.MULTILINE):
        assert os.access(root / command, os.X_OK)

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


@pytest.mark.parametrize(
    "line", ["--unistall", "--people", "--machine x86_64", "--bundle b --machine armv7l", "--bundle b --for-python 3"]
)
def test_a_wrong_call(install, line):
    assert install(*line.split()).returncode == 2


def test_a_bundle_replaces_no_file(install, tmp_path):
    (tmp_path / "mine.tar").write_text("mine")
    assert "exists" in install("--bundle", tmp_path / "mine.tar").stderr
    assert (tmp_path / "mine.tar").read_text() == "mine"


def test_a_bundle_for_another_device_is_refused(root, tmp_path):
    installer = shutil.copytree(PROJECT / "deploy", tmp_path / "bundle/deploy") / "install.sh"
    (tmp_path / "bundle/wheels").mkdir()
    (tmp_path / "bundle/wheels/made-for").write_text("riscv64 3.11 3.12 3.13\n")
    result = subprocess.run([installer, "--root", root, "--python", sys.executable], capture_output=True, text=True)
    assert result.returncode == 1 and f"--machine {platform.machine()}" in result.stderr and not root.exists()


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
def test_a_bundle_installs_with_no_package_index_and_starts_without_compiling(root, tmp_path):
    archive, python = tmp_path / "bundle.tar", ["--python", sys.executable]
    device = ["--machine", platform.machine(), "--for-python", "{}.{}".format(*sys.version_info)]
    subprocess.run([PROJECT / "deploy/install.sh", "--bundle", archive, *device, *python], check=True)
    subprocess.run(["tar", "-xf", archive, "-C", tmp_path], check=True)
    command = [tmp_path / "sparsecade-bundle/deploy/install.sh", "--root", root, *python]
    subprocess.run(command, check=True, env={"PATH": os.environ["PATH"], "PIP_CONFIG_FILE": os.devnull})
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
    shutil.rmtree(tmp_path)


def test_the_unit_loads_the_video_driver_before_it_allows_its_devices():
    assert {"Wants=modprobe@videodev.service", "After=modprobe@videodev.service"} <= set(UNIT.read_text().split())


def test_the_unit_is_valid_and_hardened(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(re.sub(r"/opt/sparsecade/\S+", sys.executable, UNIT.read_text()))
    analyze = program("systemd-analyze")
    verified = subprocess.run([analyze, "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, verified.stdout + verified.stderr) == (0, "")
    report = subprocess.run([analyze, "security", "--offline=true", unit], capture_output=True, text=True).stdout
    assert float(re.search(r"exposure level for \S+ (\d+\.\d)", report)[1]) <= 2.5
