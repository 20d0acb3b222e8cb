from contextlib import suppress

from agent_exchange._client import Connection
from agent_exchange._protocol.errors import AxError
from agent_exchange._system.home import Home

from .catalog import DONE
from .parsing import Parser
from .text import print_json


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
    if options.json:
        print_json(
            {"running": running, "pid": about.get("pid"), "version": about.get("version"), "home": str(home.root)}
        )
    elif about:
        print(f"The broker {'is running' if running else 'has stopped'}: pid {about['pid']}, AX {about['version']}.")
    else:
        print("The broker is not running. It starts when it is needed.")
    return DONE


def ask_broker(home: Home, *, stop: bool) -> dict[str, object]:
    """Empty if there is no broker. None is started."""
    try:
        with Connection(home) as connection:
            about = dict(connection.call("about"))
            if stop:
                connection.call("stop")
                with suppress(ConnectionError):
                    connection.receive()  # ends when the broker does
            return about
    except (FileNotFoundError, ConnectionError):
        return {}
    except TimeoutError:
        raise AxError("broker_unavailable", f"the broker does not answer. Its pid is in {home.log}.") from None
