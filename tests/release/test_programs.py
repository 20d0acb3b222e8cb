"""What was written against a release goes on working."""

import re
import subprocess
import sys

import pytest

from tests.rig.installation import RELEASES, Installation
from tests.rig.terminal import until

# The changelog has the upgrade step for each.
REMOVED = {"Harness.reports_turns"}
LISTING = """
import agent_exchange as ax, agent_exchange.adapter as adapter
from agent_exchange._bridge.guidance import TOOLS
from agent_exchange._cli.catalog import COMMANDS
owned = [(name, getattr(module, name)) for module in (ax, adapter) for name in module.__all__]
print(*(f"{name}.{member}" for name, value in owned for member in ["", *dir(value)] if member[:1] != "_"))
print(*(f"{tool['name']}({name})" for tool in TOOLS for name in tool["inputSchema"]["properties"]), *COMMANDS)
"""


@pytest.mark.parametrize("version", RELEASES)
def test_its_python_examples_run_unchanged(box, source_of, version):
    manual = (source_of(version) / "docs/python-api.md").read_text()
    server, client = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    python = [sys.executable, "-c"]
    serving = subprocess.Popen([*python, server], env=box.env)
    until(lambda: box.info("shout").get("ready"), "start of the example")
    printed = subprocess.run([*python, client], env=box.env, check=True, capture_output=True, text=True)
    assert (printed.stdout.splitlines(), serving.wait(30)) == (re.findall(r"  # (.*)", client), 0)


def test_public_names_and_tool_arguments_are_still_there(source_of, tmp_path):
    def names(python):
        return set(subprocess.check_output([python, "-c", LISTING], text=True).split())

    released = [names(Installation(tmp_path / one, source_of(one)).scripts / "python") for one in RELEASES]
    assert min(map(len, released)) > 100
    assert set().union(*released) - names(sys.executable) == REMOVED
