"""A real kitty on a private X server, a real zellij, and a way to run commands inside either."""

import json
import os
import shlex
import shutil
import subprocess

from .terminal import Tmux, until

_REMOTE_CONTROL = "allow_remote_control socket-only\nlisten_on unix:~/kitty-socket\n"
_QUIET = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class Prompt:
    """The person's shell. Give `argv` to a terminal: AX goes by its ancestors, so copied variables would not do."""

    def __init__(self, box, name="prompt"):
        self._box, self._typed = box, box.root / name
        self._output, self._status = self._typed.with_suffix(".output"), self._typed.with_suffix(".status")
        os.mkfifo(self._typed)
        self.argv = ["sh", "-c", 'while line=$(cat "$0"); do eval "$line"; done', str(self._typed)]

    def start(self, *words):
        """In the background."""
        self._enter(f"{shlex.join(words)} & true")

    def run(self, *words):
        """Its status, and all that it printed."""
        return self._enter(shlex.join(words))

    def _enter(self, line):
        self._status.write_text("")
        self._typed.write_text(f"cd {self._box.root}; {line} >{self._output} 2>&1; echo $? >{self._status}")
        return int(until(self._status.read_text, f"end of {line}")), self._output.read_text()

    def json(self, *words):
        """Its lines for the person, on standard error, are passed over."""
        lines = self.run("ax", *words, "--json")[1].splitlines()
        return json.loads(next(line for line in lines if line.startswith(("{", "["))))


def start_x_server():
    """Returns it with its display. Its only socket is abstract, so it leaves no file and takes no other's."""
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "unix", "-nolisten", "tcp", "-screen", "0", "1600x1000x24"]
    server = subprocess.Popen([*command, "-noreset"], **_QUIET | {"stdout": subprocess.PIPE})
    with server.stdout:
        return server, f":{int(server.stdout.readline())}"


class Kitty:
    """Its first window runs `argv`. It ends with the sandbox."""

    def __init__(self, box, display, argv):
        self._box = box
        process = subprocess.Popen(self.command(box, display, argv), env=box.env, cwd=box.root, **_QUIET)
        self.socket = box.home / f"kitty-socket-{process.pid}"

    @staticmethod
    def command(box, display, argv, config=_REMOTE_CONTROL):
        """Writes kitty.conf. It is small and seldom drawn, as it is drawn in software."""
        (folder := box.home / ".config/kitty").mkdir(parents=True, exist_ok=True)
        size = "remember_window_size no\ninitial_window_width 200c\ninitial_window_height 50c\nfont_size 5\n"
        (folder / "kitty.conf").write_text(f"{size}update_check_interval 0\nrepaint_delay 500\n{config}")
        return ["env", f"DISPLAY={display}", "kitty", *argv]

    def run(self, *words):
        until(self.socket.exists, "socket of kitty")
        command = ["kitty", "@", "--to", f"unix:{self.socket}", *words]
        return subprocess.run(command, env=self._box.env, check=True, capture_output=True, text=True).stdout.strip()

    def look(self):
        """The ids of the windows in each tab, and that of the window which would get a key."""
        tabs = json.loads(self.run("ls"))[0]["tabs"]
        shown = next(tab for tab in tabs if tab.get("is_active_tab", tab.get("is_active")))
        active = next(one for one in shown["windows"] if one.get("is_active_window", one.get("is_active")))
        return [sorted(str(one["id"]) for one in tab["windows"]) for tab in tabs], str(active["id"])


class Zellij:
    """A session whose first pane runs `argv`. `command` starts it, in whichever terminal is to show it."""

    SESSION = "the work"

    def __init__(self, box, argv):
        self._box, self.executable = box, shutil.which("zellij")
        (folder := box.home / ".config/zellij").mkdir(parents=True, exist_ok=True)
        settings = "show_startup_tips false\nshow_release_notes false\n"
        (folder / "config.kdl").write_text(settings)
        pane = f"pane command={json.dumps(argv[0])} {{ args {' '.join(map(json.dumps, argv[1:]))}; }}"
        (layout := box.root / "first.kdl").write_text(f'layout {{ tab name="first" {{ {pane}; }}; }}')
        self.command = [self.executable, "--session", self.SESSION, "--new-session-with-layout", str(layout)]

    def show_in(self, tmux: Tmux):
        self.viewer = tmux.open(self.command, self._box.root)
        until(self.focused, "first pane of zellij")
        return self

    def run(self, *words):
        command = [self.executable, "--session", self.SESSION, "action", *words]
        return subprocess.run(command, env=self._box.env, capture_output=True, text=True, timeout=30).stdout

    def tabs(self):
        return self.run("query-tab-names").splitlines()

    def focused(self):
        """The id of the pane that would get a key."""
        words = self.run("list-clients").split()
        return next((word.removeprefix("terminal_") for word in words if word.startswith("terminal_")), None)

    def await_focus(self, pane):
        until(lambda: self.focused() == pane, f"focus on pane {pane}")
