"""The far end of a direct link. The name of the machine that dials comes from the command line, and never from it."""

from io import FileIO

from agent_exchange._client import Client
from agent_exchange._protocol import envelopes
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.links import SILENCE_SECONDS, Route

from .direct import DirectCarrier, Greeting, Hello, Lines, Verdict, agreed_version
from .session import LinkError, Session


def accept(client: Client, machine: str, share: str | None) -> AxError | None:
    """Serves one connection on this process's standard streams. Returns why it ended, if it was of use."""
    lines = Lines(FileIO(0, closefd=False), FileIO(1, "w", closefd=False))
    lines.say(Greeting(envelopes.VERSION, client.route(machine)["mailbox"], you=machine))
    try:
        hello = lines.hear(Hello, SILENCE_SECONDS)
    except TimeoutError:
        raise LinkError("No other machine has spoken. `ax link` runs `--accept` by itself, on the far side.") from None
    try:
        agreed_version(hello.version)
        if not hello.is_first and client.route(machine)["route"] != Route.ACCEPTED:
            raise LinkError(f"its link to {machine} has been ended or made anew. Run `ax link` again, or `ax unlink`.")
        client.link(machine, Route.ACCEPTED, mailbox=hello.mailbox, share=share)
    except AxError as error:
        lines.say(Verdict(error.message))
        return None
    lines.say(Verdict())
    if hello.is_first:  # the other side's gateway dials again, for good
        return None
    client.close()
    return Session(client.home, machine, DirectCarrier(machine, lines, hang_up=lambda: None)).run()
