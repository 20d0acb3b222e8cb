"""A copy of AX in an environment of its own, which a test may change."""

import shutil
import sys
import sysconfig
import venv
from pathlib import Path

import agent_exchange

PACKAGE = Path(agent_exchange.__file__).parent


class Installation:
    """It borrows the libraries of the environment that runs the tests."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.scripts = Path(folder) / "bin"
        libraries = Path(folder) / f"lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
        borrowed = [sysconfig.get_path("purelib"), PACKAGE.parents[1] / "examples/pi"]
        (libraries / "borrowed.pth").write_text("\n".join(map(str, borrowed)))
        (self.scripts / "ax").write_text(f"#!{self.scripts}/python\nimport agent_exchange.__main__\n")
        (self.scripts / "ax").chmod(0o755)
        self.package = libraries / "agent_exchange"
        self.reinstall()

    def reinstall(self, version=None):
        shutil.rmtree(self.package, ignore_errors=True)
        shutil.copytree(PACKAGE, self.package, ignore=shutil.ignore_patterns("__pycache__"))
        if version:
            self.change("_system/release.py", 'VERSION = "', f'VERSION = "{version}"  # was "')

    def change(self, module, old, new):
        source = (self.package / module).read_text()
        assert source.count(old) == 1, f"{module} no longer holds {old!r} once"
        (self.package / module).write_text(source.replace(old, new))
