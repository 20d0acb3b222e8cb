"""`ax backup`: one whole moment of the mailbox, in one private file."""

import os
from pathlib import Path

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_json
from agent_exchange._client import Client
from agent_exchange._client.speaker import persons_home
from agent_exchange._mailbox.maintenance import back_up
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.text import visible


def run(words: list[str]) -> int:
    parser = Parser(
        "backup",
        "FILE",
        "ax backup ~/ax-mail.db",
        about="Agents can go on meanwhile. It replaces an earlier backup, and no other file.",
    )
    parser.add_argument("file", metavar="FILE", type=Path)
    options = parser.read(words)
    home, file = persons_home(), Path(os.path.expanduser(options.file)).absolute()
    with Client(home) as client:
        client.agents()  # the broker makes a missing mailbox, and refuses one that is out of place
    try:
        messages = back_up(home.mailbox, file)
    except OSError as error:
        raise AxError("bad_file", f"cannot write {file}: {error.strerror}. Choose another file.") from error
    if options.json:
        print_json({"file": str(file), "messages": messages})
    else:
        print(visible(f"Saved {file}. Messages in it: {messages:,}."))
    return DONE
