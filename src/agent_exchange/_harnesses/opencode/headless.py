"""OpenCode with no terminal: `opencode acp`, which also serves HTTP on this machine."""

import json
import os

from agent_exchange.adapter import Arguments, Launch, Link, Plan, Session
from agent_exchange.adapter.acp import AcpHarness

from . import OpenCode

_PORT = "port.json"


class HeadlessOpenCode(AcpHarness, OpenCode):
    instructed_at_launch = False
    obeyed = ("--agent", "--auto", "--log-level", "-m", "--model", "--print-logs")

    def plan_server(self, launch: Launch, arguments: Arguments) -> Plan:
        import socket

        from .database import create_if_missing
        from .settings import config_with_ax

        create_if_missing(self.product, launch.executable)
        with socket.create_server(("127.0.0.1", 0)) as free:  # it does not say which port it has chosen
            port = free.getsockname()[1]
        launch.write(_PORT, port)
        config = config_with_ax(self.product, launch)
        config["experimental"]["continue_loop_on_deny"] = True
        variables = {
            "CONFIG_CONTENT": json.dumps(config),
            # Without a password, any user of the machine could run commands through that port.
            "SERVER_USERNAME": "ax",
            "SERVER_PASSWORD": os.urandom(16).hex(),
        }
        words = ["acp", "--hostname=127.0.0.1", f"--port={port}", *arguments.only("--log-level", "--print-logs")]
        return Plan(words, {self.product.variable(name): value for name, value in variables.items()})

    def session(self, launch: Launch, link: Link) -> Session:
        from .acp_session import OpenCodeAcpSession

        password = os.environ[self.product.variable("SERVER_PASSWORD")]
        return OpenCodeAcpSession(launch, link, self, launch.read(_PORT), password)
