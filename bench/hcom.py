"""The peer, run in a sandbox's throwaway home."""

import json
import subprocess
import time
from pathlib import Path

FOLDER = Path(__file__).parents[1] / ".cache/hcom/bin"


class Hcom:
    def __init__(self, box):
        self.env = box.env | {"PATH": f"{FOLDER}:{box.env['PATH']}"}
        self._folder = box.root

    def start(self, *words):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        return subprocess.Popen([FOLDER / "hcom", *words], env=self.env, cwd=self._folder, **streams)

    def run(self, *words):
        """False if it failed."""
        process = self.start(*words)
        process.communicate()
        return process.returncode == 0

    def listen(self, name, seconds=20):
        return self.start("listen", str(seconds), "--name", name, "--json")

    def follow(self, name):
        """Prints each message for that name, and unlike `listen` goes on after the first."""
        return self.start("events", "--follow", "--type", "message", "--mention", name)

    def launch(self, agent):
        """In place of `ax`, for an agent that a world expects."""
        (agent.world.home / ".profile").write_text(f"PATH={self.env['PATH']}\n")  # for Codex's login shell
        agent.pane = agent.world.tmux.open([f"PATH={self.env['PATH']}", "hcom", agent.harness], agent.workspace)
        agent.dialect.settle(agent.world.tmux, agent.pane)
        time.sleep(8)  # it gives no sign of being ready

    def names(self):
        return [agent["name"] for agent in json.loads(self.start("list", "--json").communicate()[0])]

    def send(self, sender, target, text):
        return self.start("send", f"@{target}", "--name", sender, "--", text)

    def time_one(self, sender, target, text):
        listener = self.listen(target)
        time.sleep(0.1)  # until it waits
        began = time.monotonic()
        sending = self.send(sender, target, text)
        line = listener.stdout.readline()
        elapsed = time.monotonic() - began
        assert text[:7].encode() in line, line
        for process in (sending, listener):
            process.communicate()
        return elapsed
