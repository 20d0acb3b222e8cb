"""`ax broker`: show or stop the broker. It never starts one."""

from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_result
from agent_exchange._client import Connection
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import About
from agent_exchange._protocol.results import BrokerInfo
from agent_exchange._system.home import Home


def run(words: list[str]) -> int:
    parser = Parser(
        "broker",
        "status|stop",
        "ax broker status --json",
        about="It starts by itself when it is needed, so running agents bring a stopped one back.",
    )
    parser.add_argument("action", choices=["status", "stop"])
    options = parser.read(words)
    home = Home.locate()
    about = ask_broker(home, stop=options.action == "stop")
    running = bool(about) and options.action == "status"
    pid, version = (about["pid"], about["version"]) if about else (None, None)
    said = f"The broker {'is running' if running else 'has stopped'}: pid {pid}, AX {version}."
    facts = {"running": running, "pid": pid, "version": version, "home": str(home.root)}
    return print_result(options, facts, said if about else "The broker is not running. It starts when it is needed.")


def ask_broker(home: Home, *, stop: bool) -> BrokerInfo | None:
    """None if there is no broker. None is started."""
    try:
        with Connection(home) as connection:
            about = connection.call(About())
            if stop:
                connection.stop_broker()
            return about
    except (FileNotFoundError, ConnectionError):
        return None
    except TimeoutError:
        raise AxError("broker_unavailable", f"the broker does not answer. Its pid is in {home.log}.") from None
