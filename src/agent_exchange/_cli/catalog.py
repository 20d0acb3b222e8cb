"""The commands, as `ax help` groups them, and their exit codes."""

import json
from importlib import import_module
from typing import TYPE_CHECKING

from agent_exchange._protocol.errors import UsageError

if TYPE_CHECKING:  # a launch and the bridge start sooner without it
    from argparse import ArgumentParser

DONE, FAILED, WRONG_USAGE, TIMED_OUT, ASKED_BACK, INTERRUPTED = 0, 1, 2, 3, 4, 130

# Each has its function, which takes the words after the command, and its summary.
GROUPS = {
    "Run a team": {
        "init": ("team.init:run", "write ax.toml from the agents of this project"),
        "up": ("team.up:run", "make the running team match ax.toml"),
        "down": ("team.down:run", "stop that team"),
        "resume": ("team.resume:run", "reopen agents with their folders and options"),
        "stop": ("team.stop:run", "end agents cleanly"),
        "focus": ("team.focus:run", "go to an agent's pane"),
        "role": ("team.role:run", "say what an agent is for"),
    },
    "Land their work": {
        "branches": ("work.branches:run", "show how each member's branch stands"),
        "land": ("work.land:run", "check branches, and merge them into the base"),
    },
    "Add agents": {
        "run": ("adding.run:run", "ask a new agent one thing, with no terminal"),
        "spawn": ("adding.spawn:run", "open an agent in a new pane, or headless"),
        "spawn-status": ("adding.spawn_status:run", "show how far a spawned agent has got"),
        "attach": ("adding.attach:run", "be the MCP server of any other client"),
    },
    "Talk": {
        "send": ("talk.send:send", "send a message"),
        "ask": ("talk.ask:ask", "send a message, and print the reply"),
        "wait": ("talk.ask:wait", "wait for the reply to a message"),
        "reply": ("talk.send:reply", "answer a message"),
    },
    "Look": {
        "status": ("look.status:run", "show what needs you, what is open and what has ended"),
        "agents": ("look.agents:run", "list the agents"),
        "pending": ("look.pending:run", "list the requests that await a reply"),
        "inbox": ("console.opening:inbox", "open the live console"),
        "log": ("look.log:run", "show and search the history"),
    },
    "Control": {
        "approve": ("approving:approve", "say yes to an agent's permission dialog, once"),
        "deny": ("approving:deny", "say no to a permission dialog, with a reason"),
        "interrupt": ("control:interrupt", "end an agent's running turn"),
        "cancel": ("control:cancel", "withdraw a message, and stop work on it"),
        "forward": ("control:forward", "hand a request to another agent"),
        "allow": ("control:allow", "let an agent write to one with wider permissions"),
        "policy": ("control:policy", "accept, hold or refuse an agent's mail"),
        "resolve": ("control:resolve", "retry or abandon a message"),
        "rebind": ("control:rebind", "move a name to the conversation on its screen"),
        "forget": ("control:forget", "free a name"),
    },
    "Span machines": {
        "link": ("machines.link:run", "join this machine to another, or to a hub"),
        "links": ("machines.links:links", "list the linked machines"),
        "unlink": ("machines.links:unlink", "end a link"),
        "hub": ("machines.hub:run", "set up a hub, and add or remove its machines"),
    },
    "Look after the mailbox": {
        "backup": ("mailbox:backup", "save the mailbox to a file"),
        "restore": ("mailbox:restore", "bring back what a backup holds"),
        "repair": ("mailbox:repair", "salvage a damaged or missing mailbox"),
    },
    "Set up": {
        "demo": ("setup.demo:run", "watch a scripted team at work, with no account"),
        "doctor": ("setup.doctor:run", "find out why mail is not moving"),
        "broker": ("setup.broker:run", "show or stop the broker"),
        "completion": ("setup.completion:run", "print a shell's completion script"),
        "version": ("setup.version:run", "print AX's version"),
        "help": ("setup.help:run", "show the daily commands, all, or one's help"),
    },
}
COMMANDS = {name: summary for group in GROUPS.values() for name, (_, summary) in group.items()}
# The first screen of help has only these.
DAILY = {
    *("init", "up", "down", "resume", "stop", "focus", "run", "send", "ask", "reply"),
    *("status", "agents", "inbox", "log", "approve", "deny", "branches", "land", "demo", "doctor"),
}


class HelpWanted(Exception):
    """How a command answers `--help`, before it has done anything."""

    def __init__(self, parser: "ArgumentParser") -> None:
        self.parser = parser


def run_command(command: str, words: list[str]) -> int:
    """Only now is its module imported."""
    module, function = next(group[command][0] for group in GROUPS.values() if command in group).split(":")
    return int(getattr(import_module(f"{__package__}.{module}"), function)(words))


def no_such_command(command: str, known: list[str]) -> UsageError:
    from difflib import get_close_matches

    hint = "".join(f" Did you mean `ax {nearest}`?" for nearest in get_close_matches(command, known, 1))
    return UsageError(f"there is no command or harness {json.dumps(command)}.{hint} See `ax help`.")
