"""`ax help`: the commands, and the harnesses that are installed."""

from agent_exchange._cli.catalog import COMMANDS, DONE, GROUPS, no_such_command, run_command
from agent_exchange.adapter._registry import fill_in_names, installed

_OPENING = """\
AX names your coding agents, so that they can message and wake one another.

  In one terminal:  ax {first} -name api
  In another:       ax {second} -name web
  Then tell the first: "ask web to review this".
"""
_LAUNCHING = """\
Launch an agent
  ax HARNESS -name [TEAM/]NAME [--new] [--role TEXT] [--branch BRANCH] [its own arguments]
  HARNESS is one of {harnesses}.
  A name resumes its own conversation. --new gives it a fresh one. --branch gives it a git worktree.
"""


def run(words: list[str]) -> int:
    topic, adapters = next(iter(words), "help"), installed()
    if topic in adapters:
        print(_LAUNCHING.format(harnesses=topic) + f"  `ax {topic} --help` shows the harness's own help.")
    elif topic in ("help", "-h", "--help"):
        print(fill_in_names(_OPENING), _LAUNCHING.format(harnesses="|".join(adapters)), sep="\n")
        for title, commands in GROUPS.items():
            print(title, *(f"  ax {name:<14}{COMMANDS[name]}" for name in commands), "", sep="\n")
        print("`ax COMMAND --help` has options and examples. New here? Try `ax demo`.")
    elif topic in COMMANDS:
        run_command(topic, ["--help"])
    else:
        raise no_such_command(topic, [*adapters, *COMMANDS])
    return DONE
