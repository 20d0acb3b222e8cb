"""The peer, run in a sandbox's throwaway home."""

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
