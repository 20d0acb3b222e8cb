"""A hub's own folder: the configuration of its servers, its certificate, and a user for each machine.

`hub.json` is the record, and the other files are written from it. All paths in them are relative, so the folder can be
copied to each server.
"""

import ipaddress
import json
import os
import secrets
import shlex
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from agent_exchange._protocol.errors import AxError, UsageError
from agent_exchange._system.given_files import read_settings
from agent_exchange._system.home import private_folder, write_private
from agent_exchange._system.process import command_line

from . import hub_subjects as subjects
from .hub_file import HubFile

_PORT = 4222
_ROUTE_PORT_OFFSET = 2000
_CERTIFICATE_DAYS = 3650
_TLS = 'cert_file: "hub.crt", key_file: "hub.key"'
_CERTIFICATE_SHAPE = """\
[req]
prompt = no
distinguished_name = subject
x509_extensions = uses
[subject]
CN = AX hub
[uses]
basicConstraints = critical, CA:TRUE, pathlen:0
keyUsage = critical, digitalSignature, keyEncipherment, keyCertSign
extendedKeyUsage = serverAuth, clientAuth
subjectKeyIdentifier = hash
subjectAltName = {names}
"""


class Server(NamedTuple):
    host: str
    port: int
    scheme: str = "tls"

    @classmethod
    def parse(cls, typed: str) -> "Server":
        with suppress(ValueError):
            parts = urlsplit(typed if "://" in typed else f"tls://{typed}")
            host, port = parts.hostname or "", parts.port or _PORT
            is_plain = host.isascii() and host.replace("-", "").replace(".", "").replace(":", "").isalnum()
            if is_plain and "@" not in typed and parts.scheme in ("tls", "nats") and port + _ROUTE_PORT_OFFSET < 65_536:
                return cls(host, port, parts.scheme)
        raise UsageError("a server is HOST or HOST:PORT, such as hub.example.org or 10.0.0.5:4222, with no password.")

    def address(self, offset: int = 0) -> str:
        return f"[{self.host}]:{self.port + offset}" if ":" in self.host else f"{self.host}:{self.port + offset}"

    def listening(self, offset: int = 0) -> str:
        """On all of its addresses, as a name may not resolve to one of them there."""
        ip = self.ip()
        is_local = ip.is_loopback if ip else self.host == "localhost"
        return self.address(offset) if is_local else f"0.0.0.0:{self.port + offset}"

    def ip(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        with suppress(ValueError):
            return ipaddress.ip_address(self.host)
        return None


class _Record(Struct):
    servers: list[Server]
    is_existing: bool  # someone else runs the servers
    passwords: dict[str, str] = {}  # by machine


class HubFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.users = path / "users.conf"
        self._record = path / "hub.json"
        self._certificate = path / "hub.crt"

    def create(self, servers: list[Server], *, is_existing: bool) -> None:
        if self._record.exists():
            raise AxError("hub_exists", f"{self.path} holds a hub already. Use `ax hub add`, or give another --dir.")
        if len(set(servers)) < len(servers):
            raise UsageError("a server is named twice. Give each of those on one host its own port.")
        if not is_existing and (len(servers) == 2 or any(server.scheme != "tls" for server in servers)):
            raise UsageError("give one HOST, or three or more. Two cannot agree when one of them is down.")
        if self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir())):
            raise AxError("bad_file", f"{self.path} is not an empty folder. Give a new folder with --dir.")
        private_folder(self.path)
        if not is_existing:
            self._make_certificate(servers)
            route_password = secrets.token_hex(24)
            for number, server in enumerate(servers, 1):
                write_private(
                    self.path / f"server{number}.conf", _configuration(number, server, servers, route_password)
                )
        self._save(_Record(servers, is_existing))

    def _make_certificate(self, servers: list[Server]) -> None:
        """It signs itself, and each machine's file names it as the only one to trust."""
        names = ", ".join(dict.fromkeys(f"{'IP' if one.ip() else 'DNS'}:{one.host}" for one in servers))
        shape = write_private(self.path / "certificate.cnf", _CERTIFICATE_SHAPE.format(names=names))
        request = f"req -x509 -sha256 -newkey rsa:3072 -nodes -days {_CERTIFICATE_DAYS} -config {shape.name}"
        command = ["openssl", *request.split(), "-keyout", "hub.key", "-out", "hub.crt"]
        try:
            subprocess.run(command, cwd=self.path, check=True, capture_output=True, text=True, umask=0o077)
        except FileNotFoundError:
            raise AxError("no_openssl", "a hub's certificate is made with the command `openssl`. Install it.") from None
        except subprocess.CalledProcessError as error:
            raise AxError(
                "no_openssl", f"openssl could not make a certificate: {error.stderr.strip()[-300:]}"
            ) from None
        finally:
            shape.unlink()

    def _read(self) -> _Record:
        try:
            return msgspec.json.decode(read_settings(self._record), type=_Record)
        except FileNotFoundError:
            raise AxError("no_hub", f"there is no hub in {self.path}. Run `ax hub init`, or give its --dir.") from None
        except msgspec.DecodeError as error:
            raise AxError("bad_file", f"{self._record} is damaged: {error}. Put back a copy of it.") from None

    def _save(self, record: _Record) -> None:
        # A server with no user at all would let anyone in.
        users = [_user(name, password) for name, password in record.passwords.items()] or [
            _user("nobody", secrets.token_hex(24))
        ]
        write_private(self._record, msgspec.json.encode(record).decode(), durable=True)
        write_private(self.users, "AX_USERS = [\n" + "".join(f"  {user}\n" for user in users) + "]\n")

    def add(self, machine: str) -> Path:
        """For a machine that is there already, it writes the same file again."""
        record, machine = self._read(), machine.lower()
        password = record.passwords.setdefault(machine, secrets.token_hex(24))
        self._save(record)
        servers = [f"{server.scheme}://{server.address()}" for server in record.servers]
        certificate = read_settings(self._certificate).decode() if self._certificate.exists() else ""
        hub = HubFile(
            machine, servers, machine, password, certificate=certificate, replicas=3 if len(servers) > 2 else 1
        )
        return write_private(self._file_of(machine), hub.as_toml())

    def remove(self, machine: str) -> None:
        record = self._read()
        if not record.passwords.pop(machine.lower(), None):
            known = ", ".join(record.passwords) or "none"
            raise AxError("unknown_machine", f"this hub has no machine {machine}. It has: {known}.")
        self._save(record)
        self._file_of(machine).unlink(missing_ok=True)

    def _file_of(self, machine: str) -> Path:
        return self.path / "machines" / f"{machine.lower()}.toml"

    def start_commands(self) -> list[tuple[str, str]]:
        """Each server's host, and what starts it there."""
        record = self._read()
        servers = () if record.is_existing else enumerate(record.servers, 1)
        return [
            (one.host, f"cd {shlex.quote(str(self.path))} && nats-server -c server{number}.conf")
            for number, one in servers
        ]

    def reload(self) -> list[str]:
        """Has the servers that run from this folder read the users again. Returns the hosts of the others."""
        servers = enumerate(self._read().servers, 1)
        return [server.host for number, server in servers if not self._reload(number)]

    def _reload(self, number: int) -> bool:
        with suppress(OSError, ValueError):
            pid = int(read_settings(self.path / f"server{number}.pid"))
            if all(word in command_line(pid) for word in ("nats-server", f"server{number}.conf")):  # a pid is reused
                os.kill(pid, signal.SIGHUP)
                return True
        return False


def _user(machine: str, password: str) -> str:
    return json.dumps({"user": machine, "password": password, "permissions": subjects.permissions(machine)})


def _configuration(number: int, server: Server, servers: list[Server], route_password: str) -> str:
    lines = [
        "# Written by `ax hub init`. Start it in this folder.",
        f'server_name: "server{number}"',
        f'listen: "{server.listening()}"',
        f'pid_file: "server{number}.pid"',
        f'jetstream {{ store_dir: "store{number}" }}',
        f"tls {{ {_TLS} }}",
        "include users.conf",
        "authorization { users: $AX_USERS }",
    ]
    if others := [one for one in servers if one != server]:
        routes = [f"nats-route://route:{route_password}@{one.address(_ROUTE_PORT_OFFSET)}" for one in others]
        lines += [
            "cluster {",
            '  name: "ax"',
            f'  listen: "{server.listening(_ROUTE_PORT_OFFSET)}"',
            f'  advertise: "{server.address(_ROUTE_PORT_OFFSET)}"',
            f'  tls {{ {_TLS}, ca_file: "hub.crt" }}',
            f'  authorization {{ user: "route", password: "{route_password}" }}',
            f"  routes: {json.dumps(routes)}",
            "}",
        ]
    return "\n".join(lines) + "\n"
