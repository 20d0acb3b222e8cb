"""A real sshd that leads into one sandbox, and another sandbox's `ssh`. Their config and keys are their own."""

import getpass
import os
import subprocess
from pathlib import Path

import psutil

from .processes import for_each, matching
from .sandbox import find_program, free_port, is_listening
from .terminal import until


def make_key(path, passphrase=""):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-C", "made-up", "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


class Sshd:
    """Its sessions get the sandbox's home and a bare PATH, with `ax` in ~/.local/bin. It ends with the sandbox."""

    def __init__(self, box, host="127.0.0.1"):
        self.box, self.host, self.port = box, host, free_port()
        (folder := box.root / "sshd").mkdir()
        self.host_key, self.authorized = make_key(folder / "key"), folder / "authorized"
        self.authorized.touch()
        (installed := box.home / ".local/bin/ax").parent.mkdir(parents=True, exist_ok=True)
        installed.symlink_to(box.executable)
        session = box.env | {"PATH": f"{box.bin}:/usr/bin:/bin"}
        self.config = folder / "config"
        self.config.write_text(
            f"ListenAddress {host}:{self.port}\nHostKey {folder}/key\nAuthorizedKeysFile {self.authorized}\n"
            "PidFile none\nUsePAM no\nStrictModes no\nPermitUserRC no\nPermitRootLogin prohibit-password\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            "SetEnv " + " ".join(f'"{name}={value}"' for name, value in session.items()) + "\n"
        )
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)  # the system's service would make it
        self.start()

    def start(self):
        command = [find_program("sshd"), "-D", "-f", self.config, "-E", self.config.with_name("log")]
        self.process = subprocess.Popen(command, env=self.box.env, stdin=subprocess.DEVNULL)
        self.box.on_close.append(self.kill)
        until(lambda: is_listening(self.host, self.port), "start of sshd")

    def sessions(self):
        """Its own processes for each connection. It overwrites its environment, so they are known as its children."""
        children = psutil.Process(self.process.pid).children(recursive=True) if self.process.poll() is None else ()
        return matching(children, lambda process: process.name().startswith("sshd"))

    def cut(self):
        for_each(self.sessions(), psutil.Process.kill)

    def kill(self):
        self.cut()
        self.process.kill()
        self.process.wait()

    def admit(self, visitor, name, *, options="", passphrase="", knows_host=True):
        """Let `ssh NAME` in the sandbox `visitor` lead here. `options` stand before its key."""
        (folder := visitor.home / ".ssh").mkdir(exist_ok=True)
        with self.authorized.open("a") as authorized:
            authorized.write(f"{options} {make_key(folder / name, passphrase)}".lstrip())
        with (folder / "known_hosts").open("a") as known:
            known.write(f"[{self.host}]:{self.port} {self.host_key}" if knows_host else "")
        with (folder / "config").open("a") as config:
            config.write(
                f"Host {name}\nHostName {self.host}\nPort {self.port}\nUser {getpass.getuser()}\nIdentitiesOnly yes\n"
                f"IdentityFile {folder / name}\nUserKnownHostsFile {folder}/known_hosts\nGlobalKnownHostsFile none\n"
            )
        # ssh finds its config by the user's entry in the system, and not by HOME.
        visitor.program("ssh", f'#!/bin/sh\nexec {find_program("ssh")} -F {folder}/config "$@"\n')
