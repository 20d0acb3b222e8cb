"""An agent's shell is the agent, whatever its environment says. The person's own terminals are the person."""

import json
import os
import pty
import shlex
import subprocess

import pytest

from agent_exchange._system import process as processes
from tests.rig import stand_in
from tests.rig.mcp_client import McpClient
from tests.rig.terminal import until

# It runs each script that the test leaves for it, as a harness runs a model's commands.
OBEYING = """
import subprocess
while True:
    if os.path.exists(job := os.path.join(os.environ["HOME"], "job")):
        os.rename(job, job + ".taken")
        subprocess.run(f"sh {job}.taken > {job}.out 2>&1; mv {job}.out {job}.done", shell=True)
    time.sleep(0.02)
"""


@pytest.fixture
def agent(box):
    stand_in.install(box)
    (program := box.bin / "claude").write_text(program.read_text().replace("\ntime.sleep(", f"{OBEYING}\ntime.sleep("))
    box.start("claude", "-name", "api")
    return stand_in.runs(box, 1)[0]


def in_its_shell(box, script):
    (box.home / "draft").write_text(script)
    (box.home / "draft").rename(box.home / "job")
    until((done := box.home / "job.done").exists, "end of the script")
    output = done.read_text()
    done.unlink()
    return output


def senders(box):
    return [entry["sender"] for entry in box.call("log")]


def test_a_command_in_an_agents_shell_is_that_agent_without_its_variable(box, agent):
    in_its_shell(box, "env -u AX_LAUNCH ax send user hello")
    assert senders(box) == ["api"]
    controls = [
        "policy api hold",
        "allow api user",
        "forget api",
        "backup b.db",
        "repair",
        "link box",
        "stop api",
    ]
    output = in_its_shell(box, "".join(f"env -u AX_LAUNCH ax {words}\n" for words in controls))
    assert (output.count("only the person"), "AX_LAUNCH" in output) == (len(controls), False), output
    assert "cannot take another name" in in_its_shell(box, "env -u AX_LAUNCH ax send user hello --from ci")


def test_it_cannot_show_another_agents_credential(box, agent):
    McpClient.ready(box, "web")
    (other,) = (path for path in box.state.glob("launches/*") if str(path) != agent["env"]["AX_LAUNCH"])
    assert "another's credential" in in_its_shell(box, f"AX_LAUNCH={shlex.quote(str(other))} ax send user hello")


def test_a_pane_that_inherited_the_variable_is_the_person_and_a_stray_job_is_not(box, agent):
    env = box.env | {"AX_LAUNCH": agent["env"]["AX_LAUNCH"]}
    main, terminal = pty.openpty()
    for streams in ({"stdin": terminal, "stderr": terminal}, {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE}):
        subprocess.run(
            [box.executable, "send", "user", "hello"], env=env, check=True, stdout=subprocess.PIPE, **streams
        )
    os.close(main), os.close(terminal)
    assert senders(box) == ["user", "api"]


def test_ancestors_are_found_without_proc_too(monkeypatch):
    expected = processes.lineage(os.getpid())
    monkeypatch.setattr(processes, "HAS_PROC", False)
    assert (processes.lineage(os.getpid()), expected[:2]) == (expected, [os.getpid(), os.getppid()])


def test_a_workspace_that_has_stalled_holds_nobody_up(box):
    (head := box.root / "stalled/.git/HEAD").parent.mkdir(parents=True)
    os.mkfifo(head)  # reading it waits for ever, as on a dead mount
    box.run("attach", "-name", "stuck", cwd=head.parent.parent)
    web = McpClient.ready(box, "web")
    assert {agent["name"] for agent in json.loads(box.ax("agents", "--json"))} == {"stuck", "web"}
    assert box.send("web", "still there?") == web.wake()["message_id"]
