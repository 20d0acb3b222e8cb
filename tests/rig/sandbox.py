"""A throwaway home with AX in it, and the `ax` command run there."""

import json
import os
import random
import shlex
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import psutil

from agent_exchange._client import Client, Connection, dial, new_key
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import About, Operation
from agent_exchange._system.home import Home
from agent_exchange._system.process import Process
from agent_exchange._system.release import VERSION

from .processes import for_each, kill_together, matching
from .terminal import until

OPERATIONS = {kind.op: kind for kind in Operation.__subclasses__()}


def with_key(op, fields):
    """The fields of a request on the wire, with the retry key that a client would add."""
    name = {"send": "client_message_id", "reply": "client_message_id", "get": "key", "receive": "key"}.get(op)
    return {name: new_key(), **fields} if name else fields


def find_program(name):
    """Debian keeps servers in a folder that is not on every user's PATH."""
    return shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")


def free_port(*offsets):
    """Below the ports that the system hands out, so that no outgoing connection takes it meanwhile."""
    while True:
        port = random.SystemRandom().randrange(10_000, 28_000)
        with suppress(OSError):
            for offset in (0, *offsets):
                socket.create_server(("", port + offset)).close()
            return port


def is_listening(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


class Sandbox:
    """Nothing of the machine's own environment gets in but the system's folders on the PATH."""

    def __init__(self, scripts=Path(sys.executable).parent, state="ax"):
        # Not pytest's folder: its long name would not fit in a socket's path.
        self.root = Path(tempfile.mkdtemp(prefix="ax-", dir="/tmp")).resolve()
        self.home, self.bin, self.state = self.root / "home", self.root / "bin", self.root / state
        for folder in (self.home, self.bin, self.root / "tmp"):
            folder.mkdir(0o700)
        self.on_close = []
        self._harness_tables = ""
        self.executable = str(scripts / "ax")
        tools = dict.fromkeys(str(Path(found).parent) for found in map(shutil.which, ("tmux", "node", "git")) if found)
        self.env = {
            "HOME": str(self.home),
            "AX_HOME": str(self.state),
            "TMPDIR": str(self.root / "tmp"),
            "TMUX_TMPDIR": str(self.root / "tmp"),
            "XDG_RUNTIME_DIR": str(self.root / "tmp"),
            "PATH": os.pathsep.join([str(self.bin), str(scripts), *tools, "/usr/bin", "/bin"]),
            "LANG": "C.UTF-8",
        }

    def start(self, *words, env=None, **options):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = {"cwd": self.root, **streams, **options}
        return subprocess.Popen([self.executable, *words], env=self.env | (env or {}), **options)

    def run(self, *words, stdin=b"", **options):
        with self.start(*words, **options) as process:
            try:
                out, err = process.communicate(stdin, timeout=150)
            finally:
                process.kill()
        return subprocess.CompletedProcess(words, process.returncode, out.decode(), err.decode())

    def ax(self, *words, **options):
        """What a command that has to succeed prints."""
        done = self.run(*words, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def json(self, *words, **options):
        return json.loads(self.ax(*words, "--json", **options))

    def refusal(self, *words, code=1, **options):
        """What a command that has to fail says."""
        done = self.run(*words, **options)
        assert (done.returncode, "Traceback" in done.stderr) == (code, False), done
        return done.stderr

    def call(self, op, **fields):
        """Ask the broker as the person, without the cost of a new process."""
        if not (about := self._about_broker()):
            self.ax("agents", "--json")  # so that it has the sandbox's environment, and not the test's
            about = self._about_broker()
        if about.get("version", VERSION) != VERSION:
            return self._call_in_version(about["version"], {"op": op, **with_key(op, fields)})
        dial._may_replace = False  # the sandbox's AX may be an older build on purpose
        with Client(Home.at(self.state)) as client:
            return client.call(OPERATIONS[op](**with_key(op, fields)))

    def _call_in_version(self, version, call):
        """By raw frames, as a client speaks only its own version. AX 0.3 and earlier read `wire` in its place."""
        with socket.socket(socket.AF_UNIX) as line, line.makefile("rb") as answers:
            line.connect(str(Home.at(self.state).socket))
            for frame in ({"op": "hello", "version": version, "wire": 1}, call):
                line.sendall(json.dumps(frame).encode() + b"\n")
                if "error" in (answer := json.loads(answers.readline())):
                    raise AxError(answer["error"], answer["message"])
        return answer["ok"]

    def send(self, target, text, **fields):
        return self.call("send", target=target, text=text, **fields)["message_id"]

    def info(self, name):
        return next((agent for agent in self.call("agents", detail=True)["agents"] if agent["name"] == name), {})

    def link(self, machine):
        return next((link for link in self.call("links") if link["machine"] == machine), {})

    def reach_link(self, machine, *, connected=True, timeout=60):
        try:
            until(lambda: self.link(machine).get("connected") is connected, f"change of the link to {machine}", timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}: {self.link(machine)}") from None

    def as_command(self):
        """For `ax link --via`: what runs `ax` in this sandbox, from outside it."""
        return shlex.join(["env", "-i", *(f"{name}={value}" for name, value in self.env.items()), self.executable])

    def track(self, message_id):
        return self.call("track", message_id=message_id)

    def events(self, message_id):
        return [step["event"] for step in self.track(message_id)["events"]]

    def reach(self, message_id, status, timeout=60):
        try:
            until(lambda: self.track(message_id)["status"] == status, f"status {status}", timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}: {self.track(message_id)}") from None

    def sql(self, script):
        """Go behind the broker's back. Returns the last statement's rows."""
        with closing(sqlite3.connect(self.state / "mailbox.db")) as mailbox, mailbox:
            return [mailbox.execute(statement).fetchall() for statement in script.split(";")][-1]

    def stop_broker(self):
        self.ax("broker", "stop")
        until(lambda: not self.ax_processes("_broker"), "exit of the broker")

    def configure(self, text):
        self.state.mkdir(0o700, parents=True, exist_ok=True)
        (self.state / "config.toml").write_text(text + self._harness_tables)

    def add_scripted_harness(self, name="scripted", *flags):
        """Make `acp_agent.py` a harness. It stays one through each later `configure`."""
        command = [sys.executable, "-IS", str(Path(__file__).with_name("acp_agent.py")), *flags]
        self._harness_tables += (table := f"\n[harnesses.{name}]\nacp = {json.dumps(command)}\n")
        self.state.mkdir(0o700, parents=True, exist_ok=True)
        with open(self.state / "config.toml", "a") as config:
            config.write(table)

    def scripted_conversations(self):
        """By id, each that has had a prompt: its `cwd`, `flags`, `prompts`, and the `letters` that it has read."""
        return {path.stem: json.loads(path.read_text()) for path in self.home.glob("acp-agent/*.json")}

    def make_repository(self, folder):
        git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for step in (["init", "-b", "main"], ["add", "-A"], ["commit", "--allow-empty", "-m", "Start"]):
            subprocess.run([*git, *step], env=self.env, check=True, capture_output=True)

    def default_tmux(self, *words):
        """The server that `ax up` starts when it is outside tmux."""
        return subprocess.run(["tmux", *words], env=self.env, capture_output=True, text=True).stdout

    def placeholder(self):
        """A process to enroll in a harness's place. The test's own would make each of its commands that agent's."""
        idle = subprocess.Popen(["sleep", "3600"], env=self.env)
        self.on_close += [idle.kill, idle.wait]
        return Process.of(idle.pid)

    def program(self, name, text):
        """Put a stand-in on the PATH."""
        (path := self.bin / name).write_text(text)
        path.chmod(0o755)
        return path

    def processes(self, *words):
        """Those that were started here, known by this sandbox's HOME, whose arguments hold all of `words`."""

        def is_wanted(process):
            ours = process.environ().get("HOME") == str(self.home) and process.status() != psutil.STATUS_ZOMBIE
            return ours and all(any(word in argument for argument in process.cmdline()) for word in words)

        return matching(psutil.process_iter(), is_wanted)

    def ax_processes(self, *commands):
        wanted = [["-m", "agent_exchange", command] for command in commands]
        return matching(self.processes("agent_exchange"), lambda process: process.cmdline()[3:6] in wanted)

    def command_lines(self):
        return for_each(self.processes(), lambda process: " ".join(process.cmdline()))

    def files_holding(self, text):
        """In AX's state folder, where a running AX may remove a file at any moment."""
        found = []
        for folder, _, names in os.walk(self.state):
            for path in (Path(folder, name) for name in names):
                with suppress(FileNotFoundError):
                    found += [path] if path.is_file() and text.encode() in path.read_bytes() else []
        return found

    def _about_broker(self):
        with suppress(OSError), Connection(Home.at(self.state)) as connection:
            return connection.call(About())
        return {}

    def broker_pid(self):
        return self._about_broker().get("pid")

    def kill_broker(self):
        pid = self.broker_pid()
        os.kill(pid, signal.SIGKILL)
        until(lambda: self.broker_pid() != pid, "end of the broker")

    def reboot(self):
        """All of its processes end at once. Nothing starts until a command does."""

        def cleared():
            if left := self.processes():
                kill_together(left)
            return not left

        until(cleared, "end of the sandbox's processes")

    def close(self):
        for action in self.on_close:
            action()
        self.remove()

    def remove(self):
        self.reboot()
        shutil.rmtree(self.root, ignore_errors=True)
