"""The near end of a direct link: running the command that leads to the far `ax`, and saying why that failed.

The command has no terminal, so it cannot prompt. The first `ax link` runs it in the very same way as the gateway does.
"""

import os
import re
import shlex
import signal
import subprocess
import threading
from contextlib import suppress
from io import FileIO
from typing import cast

from agent_exchange._client import Client
from agent_exchange._protocol import envelopes
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.links import SILENCE_SECONDS, Dialling, Route
from agent_exchange._protocol.operations import FindRoute, Link
from agent_exchange._system.process import broker_environment

from .claims import ClaimFile, claim_above
from .direct import Closed, DirectCarrier, Greeting, Hello, Lines, Verdict, other_version
from .session import LinkError, quoted

# Where things are, for the usual commands. None holds a secret.
_REMEMBERED = """PATH AX_HOME SSH_AUTH_SOCK KRB5CCNAME XDG_CONFIG_HOME DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG
CONTAINER_HOST CONTAINER_CONNECTION KUBECONFIG AWS_PROFILE""".split()
# Whatever the config says: a link never prompts, opens no port, lends
# the far side no agent, and takes no other session down with it.
_SSH_OPTIONS = """BatchMode=yes RequestTTY=no RemoteCommand=none ClearAllForwardings=yes ForwardAgent=no ForwardX11=no
ControlMaster=no ConnectTimeout=15 ServerAliveInterval=10 ServerAliveCountMax=3""".split()
_USUAL_PLACE = "~/.local/bin/ax"
_SHARED_SECONDS = 8
_KEPT_ERROR_BYTES = 4096
_OUTBID = (
    "Another copy of this mailbox holds the name {name} on {machine}, so this one stays off the link. "
    "To move the name here, run `ax link {machine}`, which takes it from the other."
)
# What ssh and its like print, what that means, and whether it passes by itself.
_CAUSES = (
    (
        "HOST IDENTIFICATION HAS CHANGED|Host key for .* has changed",
        "The host key of {machine} has changed. Find out why, with `{by_hand}`, before you trust the new one.",
        True,
    ),
    (
        "Host key verification failed",
        "The host key of {machine} is unknown here. Run `{by_hand}` once, check the key and accept it. {again}",
        True,
    ),
    (
        r"Permission denied \(|Too many authentication failures",
        "{machine} accepted no key that works without a prompt. If yours has a passphrase, load it into an agent with "
        "`ssh-add`. If you sign in with a password, install a key with `ssh-copy-id`. {again}",
        True,
    ),
    ("Could not resolve hostname", "The host name is not known: {said}. Check it, and your network.", False),
)


class NoAx(LinkError):
    def __init__(self, machine: str) -> None:
        super().__init__(
            f"There is no `ax` on {machine}, on its PATH or in ~/.local/bin. Install AX there, "
            "or end the command of --via with the full path of `ax`."
        )


class Unanswered(LinkError):
    """The command is still running, and no `ax` has spoken."""


class Call:
    """One run of the command."""

    def __init__(self, machine: str, dialling: Dialling, *ssh_options: str) -> None:
        self._machine = machine
        self._command = dialling["command"]
        self._errors = b""
        self._process = _start(dialling, [*_SSH_OPTIONS, *ssh_options])
        self._error_reader = threading.Thread(target=self._keep_errors, daemon=True)
        self._error_reader.start()
        self.lines = Lines(cast(FileIO, self._process.stdout), cast(FileIO, self._process.stdin))

    def _keep_errors(self) -> None:
        with cast(FileIO, self._process.stderr) as errors:
            while data := errors.read(_KEPT_ERROR_BYTES):
                self._errors = (self._errors + data)[-_KEPT_ERROR_BYTES:]

    def shake_hands(self, client: Client, claim: str | None, share: str | None, patience: float) -> None:
        """Stores nothing here. The far side stores its end only once this side has no objection."""
        try:
            self.greeting = greeting = self.lines.hear(Greeting, patience)
            self.claim = claim_above(greeting.claim) if claim is None else claim
            mailbox = client.call(FindRoute(self._machine))["mailbox"]
            hello = Hello(envelopes.VERSION, mailbox, is_first=claim is None, claim=self.claim)
            if greeting.version != hello.version:
                with suppress(LinkError, TimeoutError):  # so that the far side can tell its own person too
                    self.lines.say(hello)
                    self.lines.hear(Verdict, SILENCE_SECONDS)
                raise other_version(greeting.version)
            client.call(Link(self._machine, Route.DIALLED, mailbox=greeting.mailbox, share=share, only_check=True))
            if self.claim < greeting.claim:
                raise LinkError(_OUTBID.format(machine=self._machine, name=greeting.you), is_lasting=True)
            self.lines.say(hello)
            if refusal := self.lines.hear(Verdict, SILENCE_SECONDS).refusal:
                raise LinkError(f"{self._machine} refuses the link. It says: {quoted(refusal)}")
        except (Closed, TimeoutError) as error:
            self.hang_up(patience=2 if isinstance(error, Closed) else 0)
            raise self._diagnose(timed_out=isinstance(error, TimeoutError)) from None
        except BaseException:
            self.hang_up()
            raise

    def carrier(self) -> DirectCarrier:
        return DirectCarrier(self._machine, self.lines, self.hang_up)

    def hang_up(self, patience: float = 0) -> None:
        """With all that it has started, such as a proxy."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._error_reader.join(1)

    def _diagnose(self, *, timed_out: bool) -> LinkError:
        errors, noise = (output.decode(errors="replace").strip() for output in (self._errors, self.lines.noise))
        said, machine = quoted((errors or noise).rpartition("\n")[2]), self._machine
        again = f"Then run `ax link {machine}` again."
        for pattern, text, is_lasting in _CAUSES:
            if re.search(pattern, errors):
                by_hand = shlex.join([*self._command[:-1], "true"])
                return LinkError(
                    text.format(machine=machine, said=said, by_hand=by_hand, again=again), is_lasting=is_lasting
                )
        code = self._process.returncode
        if code == 127 or (code == 126 and "not found" in errors + noise):
            return NoAx(machine)
        printed = f" It printed {said}." if errors or noise else ""
        if timed_out:
            advice = (
                "A login script there may wait for input, or start another shell. It should do so only on a terminal."
            )
            return Unanswered(f"No `ax` on {machine} answered within {SILENCE_SECONDS} s.{printed} {advice}")
        return LinkError(f"`{shlex.join(self._command)}` ended with status {code} before AX had answered.{printed}")


def connect(client: Client, machine: str, dialling: Dialling, claim: str | None, share: str | None = None) -> Call:
    """With no claim, the person is running `ax link`.

    ssh may share a connection that the person has opened with a second factor. If that one has died with the network,
    it takes the command and stays silent.
    """
    if _is_ssh(dialling["command"]):
        with suppress(Unanswered):
            (call := Call(machine, dialling)).shake_hands(client, claim, share, _SHARED_SECONDS)
            return call
    (call := Call(machine, dialling, "ControlPath=none")).shake_hands(client, claim, share, SILENCE_SECONDS)
    return call


def first_call(client: Client, machine: str, dialling: Dialling, share: str | None) -> tuple[Dialling, Greeting, str]:
    """Returns the way that worked, the far side's greeting, and what was printed before that."""
    *way, program = dialling["command"]
    # A command that ssh runs has a bare PATH. ssh hands its words to a shell there, and other commands do not.
    in_usual_place = [_USUAL_PLACE] if _is_ssh(way) else ["sh", "-c", f'exec {_USUAL_PLACE} "$@"', "ax"]
    try:
        call = connect(client, machine, dialling, None, share)
    except NoAx:
        if program != "ax":
            raise
        dialling = dialling | {"command": [*way, *in_usual_place]}
        call = connect(client, machine, dialling, None, share)
    ClaimFile(client.home, machine).write(call.claim)
    call.hang_up(patience=1)
    return dialling, call.greeting, call.lines.noise.decode(errors="replace").strip()


def remembered_environment() -> dict[str, str]:
    return {name: os.environ[name] for name in _REMEMBERED if name in os.environ}


def _is_ssh(command: list[str]) -> bool:
    return bool(command) and os.path.basename(command[0]) == "ssh"


def _start(dialling: Dialling, ssh_options: list[str]) -> subprocess.Popen[bytes]:
    command = [*dialling["command"], "link", "--accept", dialling["own_name"]]
    if _is_ssh(command):
        command[1:1] = [word for option in ssh_options for word in ("-o", option)]
    remembered = dict(dialling["env"])
    if not os.path.exists(remembered.get("SSH_AUTH_SOCK", "")):  # that login has ended, and the broker may know a newer
        remembered.pop("SSH_AUTH_SOCK", None)
    env = broker_environment() | remembered | {"SSH_ASKPASS_REQUIRE": "never"}
    cwd = dialling["cwd"] if os.path.isdir(dialling["cwd"]) else "/"
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(
            command, bufsize=0, env=env, cwd=cwd, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
    except OSError as error:
        raise AxError(
            "link_failed", f"Cannot run {command[0]}: {error.strerror}. Install it, or change --via."
        ) from None
