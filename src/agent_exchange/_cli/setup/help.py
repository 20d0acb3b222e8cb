"""`ax help`: the commands, and the harnesses that are installed."""

from agent_exchange._cli.catalog import COMMANDS, DAILY, DONE, GROUPS, no_such_command, run_command
from agent_exchange.adapter._registry import fill_in_names, installed

_OPENING = """\
AX names your coding agents, so that they can message and wake one another.

  A second opinion:  ax run {second} "Is the locking in db.py right?"
  In one terminal:   ax {first} -name api
  In another:        ax {second} -name web
  Then tell the first: "ask web to review this".
"""
_LAUNCHING = """\
Launch an agent
  ax HARNESS -name [TEAM/]NAME [--new] [--role TEXT] [--branch BRANCH] [--headless] [its own arguments]
  HARNESS is one of {harnesses}.
  A name resumes its own conversation. --new gives it a fresh one. --branch gives it a git worktree.
"""


def run(words: list[str]) -> int:
    topic, adapters = next(iter(words), "help"), installed()
    if topic in adapters:
        print(_LAUNCHING.format(harnesses=topic) + f"  `ax {topic} --help` shows the harness's own help.")
    elif topic == "all":
        print(_LAUNCHING.format(harnesses="|".join(adapters)))
        for title, commands in GROUPS.items():
            print(title, *map(_line_for, commands), "", sep="\n")
        print("`ax COMMAND --help` has options and examples.")
    elif topic in ("help", "-h", "--help"):
        print(fill_in_names(_OPENING), _LAUNCHING.format(harnesses="|".join(adapters)), sep="\n")
        print("Daily work", *(_line_for(name) for name in COMMANDS if name in DAILY), "", sep="\n")
        print("`ax help all` has the other commands. `ax COMMAND --help` has options and examples.")
    elif topic in COMMANDS:
        run_command(topic, ["--help"])
    else:
        raise no_such_command(topic, [*adapters, *COMMANDS])
    return DONE


def _line_for(command: str) -> str:
    return f"  ax {command:<14}{COMMANDS[command]}"
