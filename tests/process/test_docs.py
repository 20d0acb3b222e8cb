"""The manual's examples run, and its tables agree with the code."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from agent_exchange._bridge.guidance import TOOLS
from agent_exchange._broker.core import Need
from agent_exchange._cli.catalog import COMMANDS
from agent_exchange._cli.console.app import Inbox
from agent_exchange._protocol.config import Config, parse_config
from agent_exchange._protocol.messages import Event
from agent_exchange._protocol.sessions import Cause
from agent_exchange._protocol.states import ReplyOutcome, State
from agent_exchange._team.file import load
from agent_exchange.adapter import _registry
from tests.rig.mcp_client import McpClient
from tests.rig.terminal import until
from tests.rig.world import MAIN, OTHERS

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md"))}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text(), re.DOTALL)


def rows(page):
    lines = PAGES[page].read_text().splitlines()
    return [[cell.strip(" `") for cell in line.split(" | ")] for line in (line.strip("| ") for line in lines)]


def test_the_python_examples_print_what_they_say(box):
    server, client = blocks("python-api", "python")
    serving = subprocess.Popen([sys.executable, "-c", server], env=box.env)
    until(lambda: box.info("shout").get("ready"), "start of the example")
    printed = subprocess.run([sys.executable, "-c", client], env=box.env, check=True, capture_output=True, text=True)
    assert printed.stdout.splitlines() == re.findall(r"  # (.*)", client)
    assert serving.wait(30) == 0


def test_the_documented_server_outlives_a_notice_a_crowd_and_a_refusal(box):
    serving = subprocess.Popen([sys.executable, "-c", blocks("python-api", "python")[0]], env=box.env)
    until(lambda: box.info("shout").get("ready"), "start of the example")
    editor = McpClient.ready(box, "editor", woken=False)
    box.reach(editor.send("shout", "its answer will be refused"), "acknowledged")
    box.ax("policy", "editor", "refuse")  # which causes the notice
    editor.send("shout", "and this one cannot be sent")
    for number in range(70):
        last = box.send("shout", f"number {number}")
    box.reach(last, "acknowledged")
    assert [entry["status"] for entry in box.call("log", agent="shout", limit=200) if entry["sender"] == "ax"] == [
        "acknowledged"
    ]
    assert serving.poll() is None


def test_the_shell_examples_of_talking_get_their_replies(box):
    server = blocks("python-api", "python")[0]
    for name in ("web", "api", "reviewer"):
        subprocess.Popen([sys.executable, "-c", server.replace("shout", name)], env=box.env)
        until(lambda name=name: box.info(name).get("ready"), f"start of {name}")
    box.program("git", "#!/bin/sh\necho a diff")
    script = ["sh", "-ec", blocks("getting-started", "sh")[-1]]
    printed = subprocess.run(script, env=box.env, check=True, capture_output=True, text=True).stdout
    assert printed.endswith("WHICH PORT DO YOU LISTEN ON?\nCHECK THE LOCKING\n\nA DIFF\n")


def test_the_team_file_reads(tmp_path):
    (tmp_path / "ax.toml").write_text(blocks("teams", "toml")[0])
    assert [member.address for member in load(tmp_path).members] == ["shop/lead", "shop/reviewer"]
    (tmp_path / "ax.toml").write_text('team = "shop"\n' + blocks("headless", "toml")[0])
    assert [member.name for member in load(tmp_path).members] == ["coder-1", "coder-2", "coder-3"]


def test_the_settings_are_the_defaults():
    assert parse_config(blocks("commands", "toml")[0].encode(), "") == Config()


def test_every_command_and_tool_is_listed():
    text = PAGES["commands"].read_text()
    assert [command for command in COMMANDS if f"`ax {command}" not in text] == []
    for tool in TOOLS:
        schema = tool["inputSchema"]
        arguments = (name + "?" * (name not in schema.get("required", ())) for name in schema["properties"])
        assert f"`{tool['name']}({', '.join(arguments)})`" in text


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("coming-back", Cause),
        ("commands", Need),
        ("console", [key.key for key in Inbox.BINDINGS if key.key != "escape"]),
        ("how-it-works", Event),
        ("requests", ReplyOutcome),
        ("terms", State),
    ],
)
def test_every_cause_alert_key_event_outcome_and_state_is_named(page, words):
    assert [word for word in words if f"`{word}`" not in PAGES[page].read_text()] == []


def test_the_files_that_tell_of_one_request_exist():
    files = re.findall(r"^\d\. \*\*`(.*?)`", PAGES["developing"].read_text(), re.MULTILINE)
    assert 0 < len(files) <= 8
    assert [file for file in files if not (ROOT / "src/agent_exchange" / file).exists()] == []


def test_the_versions_are_those_of_the_adapters_and_of_the_tests():
    pinned = (ROOT / "scripts/install-harnesses").read_text().replace("-$platform@", "@")
    for table in (MAIN, OTHERS):
        adapters = [_registry.load(_registry.installed()[harness]) for harness in table]
        assert ["Tested with", *(adapter.tested for adapter in adapters)] in rows("harnesses")
        assert ["Refused below", *(adapter.oldest for adapter in adapters)] in rows("harnesses")
        for adapter in adapters:
            assert f'"{adapter.install.removeprefix("npm install -g ")}@${{2:-{adapter.tested}}}"' in pinned


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        target = Path(os.path.normpath(PAGES[page].parent / file)) if file else PAGES[page]
        assert target.exists()
        assert not heading or f"# {heading.replace('-', ' ')}\n" in target.read_text().lower().replace("`", "")
