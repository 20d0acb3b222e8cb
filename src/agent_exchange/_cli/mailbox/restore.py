"""`ax restore`: what a backup holds comes back, and nothing newer is lost or run again."""

import os
from pathlib import Path

from agent_exchange._cli.parsing import Parser
from agent_exchange._client.speaker import persons_home
from agent_exchange._mailbox.maintenance import check_backup

from .maintaining import add_deliver, rebuild_and_report


def run(words: list[str]) -> int:
    parser = Parser(
        "restore",
        "FILE [options]",
        "ax restore ~/ax-mail.db",
        about="Newer mail stays, as far as the mailbox can be read.\nAgents carry on, and the old file is kept.",
    )
    parser.add_argument("file", metavar="FILE", type=Path, help="as `ax backup` wrote it")
    add_deliver(parser)
    options = parser.read(words)
    home, file = persons_home(), Path(os.path.expanduser(options.file))
    check_backup(file, home.mailbox)
    return rebuild_and_report(home, file, options)
