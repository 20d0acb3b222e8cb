"""A copy of AX in an environment of its own, which a test may change."""

import io
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
import venv
from pathlib import Path

import agent_exchange

CHECKOUT = Path(agent_exchange.__file__).parents[2]
# Each release that programs were written against, or that users stored mail with.
RELEASES = {"0.1.0": "a3a09a8", "0.2.0": "e426a3a", "0.3.0": "cf36421"}
LAST_RELEASE = list(RELEASES)[-1]


def check_out(commit, folder):
    """The project as it was, from its git history."""
    archive = subprocess.run(["git", "-C", CHECKOUT, "archive", commit], check=True, stdout=subprocess.PIPE).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return Path(folder)


class Installation:
    """It borrows the libraries of the environment that runs the tests. `source` also gives it the Pi adapter."""

    def __init__(self, folder, source=CHECKOUT):
        venv.create(folder, symlinks=True)
        self.scripts = Path(folder) / "bin"
        libraries = Path(folder) / f"lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
        borrowed = [sysconfig.get_path("purelib"), source / "examples/pi"]
        (libraries / "borrowed.pth").write_text("\n".join(map(str, borrowed)))
        example = tomllib.loads((source / "examples/pi/pyproject.toml").read_text())["project"]
        (metadata := libraries / f"ax_pi-{example['version']}.dist-info").mkdir()
        (metadata / "METADATA").write_text(f"Name: ax-pi\nVersion: {example['version']}\n")
        ((group, points),) = example["entry-points"].items()
        (metadata / "entry_points.txt").write_text("\n".join([f"[{group}]", *map(" = ".join, points.items())]))
        (self.scripts / "ax").write_text(f"#!{self.scripts}/python\nimport agent_exchange.__main__\n")
        (self.scripts / "ax").chmod(0o755)
        self.package = libraries / "agent_exchange"
        self.reinstall(source=source)

    def reinstall(self, version=None, source=CHECKOUT):
        shutil.rmtree(self.package, ignore_errors=True)
        shutil.copytree(source / "src/agent_exchange", self.package, ignore=shutil.ignore_patterns("__pycache__"))
        if version:
            self.change("_system/release.py", 'VERSION = "', f'VERSION = "{version}"  # was "')

    def shift_clock(self, seconds):
        """For each of its processes. AX gives its own a clean environment, so no variable could do this."""
        (self.package.parent / "shifted_clock.py").write_text(
            "import time\n"
            "true_time_ns = time.time_ns\n"
            f"time.time_ns = lambda: true_time_ns() + {seconds} * 10**9\n"
            "time.time = lambda: time.time_ns() / 1e9\n"
        )
        (self.package.parent / "shifted_clock.pth").write_text("import shifted_clock\n")

    def change(self, module, old, new):
        source = (self.package / module).read_text()
        assert source.count(old) == 1, f"{module} no longer holds {old!r} once"
        (self.package / module).write_text(source.replace(old, new))
