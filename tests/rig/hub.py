"""Real NATS servers, set up by `ax hub` in a sandbox and started by the commands that it prints."""

import asyncio
import logging
import os
import shutil
import ssl
import subprocess
import tomllib
from contextlib import asynccontextmanager
from pathlib import Path

import nats

from .sandbox import find_program, free_port, is_listening
from .terminal import until

logging.getLogger("asyncio").setLevel(logging.ERROR)  # it warns at the end of each TLS connection


async def _ignore(error):
    """The call that meets it raises it too."""


class Hub:
    def __init__(self, box, size=1, host="127.0.0.1", change=lambda configuration: configuration):
        self.box, self.host, self.ports = box, host, [free_port(2000) for _ in range(size)]
        made = box.json("hub", "init", *(f"{host}:{port}" for port in self.ports))
        self.folder, self.commands, self.servers = Path(made["folder"]), made["start"], {}
        for file in self.folder.glob("server*.conf"):
            file.write_text(change(file.read_text()))
        self.start()

    def start(self):
        """Those that are not running."""
        env = self.box.env | {"PATH": f"{Path(find_program('nats-server')).parent}{os.pathsep}{self.box.env['PATH']}"}
        for number, command in enumerate(self.commands):
            if number not in self.servers:
                with (self.box.root / f"nats{number}.log").open("a") as log:
                    script = command.replace("&& ", "&& exec ")
                    self.servers[number] = subprocess.Popen(["sh", "-c", script], env=env, stderr=log)
        until(lambda: all(is_listening(self.host, port) for port in self.ports), "start of the hub")

    def kill(self, *numbers):
        for number in numbers or list(self.servers):
            (server := self.servers.pop(number)).kill()
            server.wait()

    def wipe(self):
        self.kill()
        stores = list(self.folder.glob("store*"))
        assert len(stores) == len(self.ports)
        for store in stores:
            shutil.rmtree(store)
        self.start()

    def add(self, machine):
        return Path(self.box.json("hub", "add", machine)["file"])

    def join(self, box, machine, share="all"):
        """A cluster that has just started takes some seconds to choose its leader."""
        words = "link", "--hub", str(self.add(machine)), "--share", share
        until(lambda: box.run(*words).returncode == 0, f"a place on the hub for {machine}", 60)

    @asynccontextmanager
    async def signed_in(self, machine, **options):
        """A plain NATS client with that machine's credentials."""
        file = tomllib.loads((self.folder / f"machines/{machine}.toml").read_text())
        tls = ssl.create_default_context(cadata=file["certificate"])
        options = {"error_cb": _ignore, **options}
        secret = {"user": file["user"], "password": file["password"], "inbox_prefix": f"_INBOX.{machine}"}
        server = f"tls://{self.host}:{self.ports[min(self.servers)]}"
        connection = await nats.connect(
            server, tls=tls, allow_reconnect=False, reconnect_time_wait=0, **secret, **options
        )
        try:
            yield connection
        finally:
            await connection.close()

    def stream(self, machine):
        async def ask():
            async with self.signed_in(machine) as connection:
                return await connection.jetstream(timeout=2).stream_info("AX")

        return asyncio.run(ask())

    def leader(self, machine):
        """Its number, or None while there is none."""
        try:
            leader = self.stream(machine).cluster.leader
        except (nats.errors.Error, OSError):
            return None
        return int(leader.removeprefix("server")) - 1 if leader else None
