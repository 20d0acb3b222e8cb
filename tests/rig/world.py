"""A sandbox with the real harnesses in it: one home, one tmux server, and a scripted model for each harness."""

import json
import os
import re
import shutil
import subprocess
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from . import claude, codex, copilot, gemini, grok, kilo, opencode, pi, qwen
from .brain import Brain, Gate
from .model import Model, Say, Shell
from .sandbox import Sandbox
from .terminal import Tmux, until

HARNESSES = {
    "claude": claude,
    "codex": codex,
    "grok": grok,
    "opencode": opencode,
    "copilot": copilot,
    "qwen": qwen,
    "kilo": kilo,
    "pi": pi,
}
DIALECTS = HARNESSES | {"gemini": gemini}  # which is only ever headless
# `make test` has time to put these through every suite. `make matrix` chooses the others, with the variable.
MAIN = ("claude", "codex", "grok", "opencode")
OTHERS = tuple(name for name in HARNESSES if name not in MAIN)
CHOSEN = tuple(os.environ.get("AX_TEST_WITH", "").split()) or MAIN
INSTALLED = Path(os.environ.get("AX_TEST_HARNESSES") or Path(__file__).parents[2] / ".cache/harnesses")
_WORKSPACES = 40
_ASKS_FOR_AX = "Allow (Ax)"
_NAMING = re.compile(r'(?:In AX you are|Your name is) "(.+?)"')


class World(Sandbox):
    def __init__(self, **options):
        super().__init__(**options)
        self.env["PATH"] = f"{self.bin}{os.pathsep}{INSTALLED / 'bin'}{os.pathsep}{self.env['PATH']}"
        # Each agent has a workspace of its own. Every harness names it to the model, which tells the agents apart.
        self._unused = [self.root / f"ws{number:02}" for number in range(_WORKSPACES)]
        self._brains = {}
        self.models = {}
        self.agents = []
        for name, dialect in DIALECTS.items():
            model = self.models[name] = Model(dialect, partial(self._think, name))
            self.env |= dialect.prepare(self.home, self._unused, model.url)
        self.tmux = Tmux(self.root / "tmux.sock", self.env)

    def _think(self, harness, turn):
        mention = re.compile(re.escape(str(self.root)) + r"/ws\d\d")
        places = (found[0] for item in turn.items if (found := mention.search(item.text)))
        # In a session that a wake opens, Claude Code and Grok may name no workspace.
        names = (found[1] for item in turn.items if (found := _NAMING.search(item.text)))
        name = next(names, "")
        keys = (name, next(places, ""), name.rpartition("-")[0])  # `ax run` makes a name up, as in run-1a2b3c4d
        brain = next((self._brains[harness, key] for key in keys if (harness, key) in self._brains), None)
        if not brain and len(self.agents) == 1:
            brain = self.agents[0].brain
        return brain(turn) if brain else Say("I do not know which agent I am.")

    def manage(self, path, text):
        """An administrator's file under /etc, which only this world's harnesses and `managed` commands see."""
        (file := self.root / "etc" / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        if not shutil.which("unshare") or subprocess.run(self.managed(["true"]), capture_output=True).returncode:
            pytest.skip("this needs a mount namespace, with an overlay on /etc")

    def managed(self, command):
        if not (etc := self.root / "etc").exists():
            return command
        mount = f'mount -t overlay overlay -o lowerdir={etc}:/etc /etc && exec "$@"'
        return ["unshare", "--mount", "--propagation", "private", "sh", "-c", mount, "managed", *command]

    def workspace(self):
        (folder := self._unused.pop(0)).mkdir()
        return folder

    def expect(self, harness, name, workspace=None, *, headless=False):
        """An agent that is still to be launched, by the test or by another agent. Name that of `ax run` "run"."""
        agent = (HeadlessAgent if headless else Agent)(self, harness, name, workspace or self.workspace())
        self._brains[harness, str(agent.workspace)] = self._brains[harness, name] = agent.brain
        self.agents.append(agent)
        return agent

    def launch(self, harness, name, *words, headless=False, **options):
        return self.expect(harness, name, headless=headless).start(*words, **options).ready()

    def report(self):
        """What a failed test shows."""
        parts = [f"{agent.name}'s screen:\n{_squeezed(agent.screen())}" for agent in self.agents if agent.pane]
        parts += [f"{agent.name}'s last results: {str(agent.brain.results[-3:])[-1500:]}" for agent in self.agents]
        logs = [self.state / "broker.log", *self.state.glob("launches/*/waker.log")]
        logs += self.state.glob("launches/*/backend.log")
        parts += [f"{log}:\n{log.read_text()[-3000:]}" for log in logs if log.exists()]
        parts += [str(agent) for agent in self.call("agents", detail=True)["agents"]]
        for entry in self.call("log", limit=16):
            parts.append(str(entry | {"text": entry["text"][:200], "events": [e["event"] for e in entry["events"]]}))
        return "\n\n".join(parts)

    def leftovers(self):
        """The processes that are neither the broker's nor the terminal's."""
        expected = self.ax_processes("_broker") + self.processes("tmux.sock") + self.processes("sleep", "3600")
        return [process for process in self.processes() if process not in expected]

    def close(self):
        super().close()
        for model in self.models.values():
            model.close()


def _squeezed(screen):
    return re.sub(r"( {4}|─{4}|▀{4}|\n)[ ─▀\n]*", r"\1", screen)


class Agent:
    """One named harness in a pane, and the person at its keyboard."""

    def __init__(self, world, harness, name, workspace):
        self.world, self.harness, self.name, self.workspace = world, harness, name, workspace
        self.dialect = DIALECTS[harness]
        self.brain = Brain(name)
        self.adapter = harness
        self.pane = None
        self._interrupted_at = float("-inf")
        self._drops_forgiven = 0
        self._start_again = None

    def start(self, *words, env=None, wrapper=False):
        self._start_again = lambda: self.start(*words, env=env, wrapper=wrapper)
        env = dict(env or {})
        self._drops_forgiven = self._drops()
        if wrapper:
            env["PATH"] = f"{INSTALLED / 'node_modules/.bin'}{os.pathsep}{self.world.env['PATH']}"
        command = [self.world.executable, self.adapter, "-name", self.name, *words]
        command = self.world.managed(command)
        self.pane = self.world.tmux.open([*(f"{key}={value}" for key, value in env.items()), *command], self.workspace)
        return self

    def ready(self):
        self.dialect.settle(self.world.tmux, self.pane)
        self._replace_hung_start()
        until(lambda: self.info().get("ready"), f"readiness of {self.name}", 90)
        if self.was_dropped():
            with suppress(TimeoutError):  # it may have been another launch's TUI
                self.shows("Session restore", 10)
            until(lambda: self.info().get("ready"), f"readiness of {self.name}")
        return self

    def _replace_hung_start(self):
        """Under load Grok's TUI can wait for its session for ever. The manual has the person launch it again."""
        if self.harness != "grok" or not self._start_again:
            return
        with suppress(TimeoutError):
            until(lambda: self.info().get("ready"), "readiness", 40)
        if not self.info().get("ready") and "Starting session…" in self.screen():
            self.world.ax("stop", self.name, "--yes")
            self._start_again()
            self.dialect.settle(self.world.tmux, self.pane)

    def was_dropped(self):
        """Under load Grok's leader now and then drops a TUI, with or without AX. Each drop excuses one fault.

        While the TUI restores the session, it loses keys and may not draw all of a turn.
        """
        forgiven, self._drops_forgiven = self._drops_forgiven, self._drops()
        return self._drops_forgiven > forgiven

    def _drops(self):
        logs = self.world.home.glob(".grok/logs/unified.jsonl") if self.harness == "grok" else ()
        return sum(log.read_text().count("leader.ipc.reconnected") for log in logs)

    def opening(self, prompt):
        """The arguments that give it an opening prompt."""
        flag = {"opencode": "--prompt", "kilo": "--prompt", "copilot": "-i", "qwen": "-i"}.get(self.harness)
        return [flag, prompt] if flag else [prompt]

    def info(self):
        return self.world.info(self.name)

    def reach(self, state):
        until(lambda: self.info().get("state") == state, f"state {state} of {self.name}")

    def screen(self):
        return self.world.tmux.screen(self.pane)

    def shows(self, text, timeout=60):
        until(lambda: text in self.screen(), f"{text!r} on {self.name}'s screen", timeout)

    def keys(self, *keys):
        self.world.tmux.keys(self.pane, *keys)

    def type(self, text):
        self._close_stale_dialog()
        try:
            self.world.tmux.submit(self.pane, text)
        except TimeoutError:
            if not self.was_dropped():
                raise
            self.world.tmux.submit(self.pane, text)

    def tell(self, *actions):
        """Type a prompt that makes the model take these actions."""
        self.type(self.brain.task(*actions))

    def call(self, action, *, approving=False):
        """Have the model make one call, and return the text of its result."""
        before = len(self.brain.results)
        self.tell(action)
        if approving:
            self.approve()
        until(lambda: len(self.brain.results) > before, f"result of {action}")
        self.rest()
        return self.brain.results[before][1]

    def occupy(self):
        """Start a turn that lasts until the returned gate is opened."""
        self.tell(gate := Gate())
        assert gate.reached.wait(60)
        self.reach("busy")
        return gate

    def open_dialog(self):
        """Have the model run a command that needs approval. Returns the file that the command makes."""
        made = self.workspace / f"approved-{len(self.brain.turns)}"
        self.tell(Shell(f"python3 -c \"open('{made.name}', 'w')\""))
        self.shows(self.dialect.DIALOG)
        return made

    def approve(self, dialog=None):
        self.press_at(dialog or self.dialect.DIALOG, *self.dialect.APPROVE)

    def press_at(self, dialog, *keys):
        self.shows(dialog)
        time.sleep(1)  # a dialog ignores keys for its first moments, even an Esc
        self.keys(*keys)

    def dismiss(self, dialog):
        """Unlike a yes, an Esc is safe to repeat if the dialog was not yet listening."""

        def closes():
            self.press_at(dialog, "Escape")
            with suppress(TimeoutError):
                return until(lambda: dialog not in self.screen(), "end of the dialog", 10)

        until(closes, f"end of {dialog!r}")

    def _close_stale_dialog(self):
        """Grok's leader can lose the frame that tells the TUI of AX's answer. Nobody but the person can mend that."""
        if self.harness != "grok" or _ASKS_FOR_AX not in self.screen():
            return
        time.sleep(1)  # the TUI or AX may only be behind
        if "dialog" not in self.info() and _ASKS_FOR_AX in self.screen():
            self.keys(*self.dialect.APPROVE)
            until(lambda: _ASKS_FOR_AX not in self.screen(), "end of a stale dialog", 30)

    def clear_draft(self):
        self.keys("C-e", "C-u")

    def interrupt(self):
        self._close_stale_dialog()
        # Five seconds after each Esc, OpenCode forgets how many it has seen, even between the two of a later pair.
        time.sleep(max(0, self._interrupted_at + 5.5 - time.monotonic()))
        since = self.info()["state_since"]

        def is_taken():
            """A Copilot that is short of processor time reads both keys at once, and ignores them."""
            self.world.tmux.keys_apart(self.pane, *self.dialect.INTERRUPT)
            with suppress(TimeoutError):
                return self.harness != "copilot" or until(lambda: self.info()["state_since"] != since, "pause", 10)

        until(is_taken, "interruption")
        self._interrupted_at = time.monotonic()
        time.sleep(0.4)

    def rest(self):
        """Wait for the end of the model's last turn to be on the screen."""
        patience = time.monotonic() + 10

        def has_ended():
            if (words := f"turn-{len(self.brain.turns)}-done") in self.screen():
                return True
            if time.monotonic() < patience or (info := self.info())["state"] != "idle":
                return False
            # Grok's TUI can miss the words of a turn that its leader has reported in full.
            return self.was_dropped() or (self.harness == "grok" and info.get("last_words") == words)

        until(has_ended, f"end of {self.name}'s turn")
        self._close_stale_dialog()

    def ask(self, text):
        """Mail it as the person, and wait for the reply."""
        self.world.reach(message := self.world.send(self.name, text), "acknowledged")
        self.rest()
        return message

    def holds(self, message):
        """Wait until mail for a busy agent has got as far as it can."""
        if self.harness not in ("claude", "codex", "grok"):  # AX holds it until the turn is over
            until(lambda: re.search("is at work|dialog", self.world.track(message)["reason"]), "deferral")
        elif self.harness == "claude":  # which confirms only when its model takes it
            journal = self.world.state / f"wakers/{self.name}.journal"
            until(lambda: message in journal.read_text(), "post to the inbox")
        else:
            self.world.reach(message, "accepted")

    def read_once(self, *messages):
        """These are acknowledged, and were the last wakes: in this order, and once each."""
        for message in messages:
            self.world.reach(message, "acknowledged")
        self.rest()
        assert self.brain.wakes[-len(messages) :] == list(messages)
        assert all(self.brain.wakes.count(message) == 1 for message in messages)

    def conversation(self):
        """The text of what the model was last sent."""
        return "\n".join(item.text for item in self.brain.turns[-1].items)

    def conversation_id(self):
        return self.world.sql(f"SELECT conversation FROM agents WHERE name = '{self.name}'")[0][0]

    def process(self):
        return psutil.Process(int(self._pane_fact("pane_pid")))

    def has_ended(self):
        return self._pane_fact("pane_dead") == "1"

    def _pane_fact(self, name):
        return self.world.tmux.run("display", "-p", "-t", self.pane, f"#{{{name}}}").strip()

    def exit(self):
        self.type(self.dialect.EXIT)
        until(self.has_ended, f"exit of {self.name}")
        self.reach("offline")


class HeadlessAgent(Agent):
    """One with no pane. Its tasks come as the person's mail, and its dialogs are answered through AX."""

    def start(self, *words, env=None):
        self.world.ax(self.adapter, "-name", self.name, "--headless", *words, cwd=self.workspace, env=env)
        return self

    def ready(self):
        self.reach("asleep")
        return self

    def tell(self, *actions):
        return self.world.send(self.name, self.brain.task(*actions))

    def call(self, action, *, approving=False):
        before, message = len(self.brain.results), self.tell(action)
        if approving:
            self.approve()
        self.world.reach(message, "acknowledged")
        self.rest()
        return [text for _, text in self.brain.results[before:]][-2]  # the last is that of its reply

    def dialog(self):
        return until(lambda: self.info().get("dialog"), f"dialog of {self.name}")

    def open_dialog(self):
        made = self.workspace / f"approved-{len(self.brain.turns)}"
        self.tell(Shell(f"python3 -c \"open('{made.name}', 'w')\""))
        self.dialog()
        return made

    def approve(self):
        self.world.ax("approve", self.dialog()["id"])

    def rest(self):
        until(lambda: self.info()["state"] in ("idle", "asleep"), f"end of {self.name}'s turn")

    def process(self):
        """Its keeper."""
        records = (json.loads(path.read_text()) for path in self.world.state.glob("launches/*/launch.json"))
        return psutil.Process(next(record["process"][0] for record in records if record["name"] == self.name))
