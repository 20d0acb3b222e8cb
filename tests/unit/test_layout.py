"""What import-linter cannot see."""

import ast
import re
from pathlib import Path

import agent_exchange
from agent_exchange.adapter import _registry

PACKAGE = Path(agent_exchange.__file__).parent
MODULES = sorted(PACKAGE.rglob("*.py"))


def test_no_harness_is_named_outside_the_adapters():
    names = re.compile(rf"\b(?:{'|'.join(_registry.packaged())})\b", re.IGNORECASE)
    named = {
        str(path.relative_to(PACKAGE)): names.findall(path.read_text().replace("claude/channel", ""))  # MCP's own name
        for path in MODULES
        if "_harnesses" not in path.parts
    }
    assert {path: found for path, found in named.items() if found} == {}


def test_every_module_says_what_it_is_for():
    assert [
        path for path in MODULES if path.stem != "__main__" and not ast.get_docstring(ast.parse(path.read_text()))
    ] == []
