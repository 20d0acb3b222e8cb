"""`ax attach`: serve MCP under a name, for a client that AX did not launch."""

from agent_exchange._bridge.server import Bridge
from agent_exchange._cli.parsing import Parser
from agent_exchange._launch.attaching import attach
from agent_exchange._system.home import Home
from agent_exchange.adapter import channel


def run(words: list[str]) -> int:
    parser = Parser(
        "attach",
        "-name NAME [--wake channel] [--new]",
        '{"mcpServers": {"ax": {"command": "ax", "args": ["attach", "-name", "editor"]}}}',
        about="Put this command in that client's MCP settings.\nNothing wakes it: its model has to call get_message.",
        reports=False,
    )
    parser.add_argument("-name", "--name", "-n", required=True)
    parser.add_argument("--wake", choices=["channel"], help=f"push each message as a {channel.METHOD}")
    parser.add_argument("--new", action="store_true", help="take over an offline name of another harness")
    options = parser.read(words)
    return Bridge(attach(Home.locate(), options.name, pulls=not options.wake, new=options.new)).serve()
