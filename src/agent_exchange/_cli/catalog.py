"""The commands, as `ax help` groups them, and their exit codes."""

DONE, FAILED, WRONG_USAGE, TIMED_OUT, INTERRUPTED = 0, 1, 2, 3, 130

# By subpackage and title.
GROUPS = {
    ("team", "Run a team"): {
        "init": "write ax.toml from the agents of this project",
        "up": "start or resume the team of ax.toml",
        "down": "stop that team",
        "resume": "reopen agents with their folders and options",
        "stop": "end agents cleanly",
        "focus": "go to an agent's pane",
        "role": "say what an agent is for",
    },
    ("adding", "Add agents"): {
        "spawn": "open an agent in a new pane",
        "spawn-status": "show how far a spawned agent has got",
        "attach": "be the MCP server of any other client",
    },
    ("talk", "Talk"): {
        "send": "send a message",
        "ask": "send a message, and print the reply",
        "wait": "wait for the reply to a message",
        "reply": "answer a message",
    },
    ("look", "Look"): {
        "agents": "list the agents",
        "pending": "list the requests that await a reply",
        "inbox": "open the live console",
        "log": "show and search the history",
        "status": "show how far a message has got",
    },
    ("control", "Control"): {
        "interrupt": "end an agent's running turn",
        "cancel": "withdraw a message, and stop work on it",
        "forward": "hand a request to another agent",
        "policy": "accept, hold or refuse an agent's mail",
        "resolve": "retry or abandon a message",
        "rebind": "move a name to the conversation on its screen",
        "forget": "free a name",
    },
    ("machines", "Span machines"): {
        "link": "join this machine to another, or to a hub",
        "links": "list the linked machines",
        "unlink": "end a link",
        "hub": "set up a hub, and add or remove its machines",
    },
    ("mailbox", "Look after the mailbox"): {
        "backup": "save the mailbox to a file",
        "restore": "bring back what a backup holds",
        "repair": "salvage a damaged or missing mailbox",
    },
    ("setup", "Set up"): {
        "demo": "watch a scripted team at work, with no account",
        "doctor": "find out why mail is not moving",
        "broker": "show or stop the broker",
        "completion": "print a shell's completion script",
        "version": "print AX's version",
        "help": "show this, or a command's help",
    },
}
COMMANDS = {name: summary for group in GROUPS.values() for name, summary in group.items()}


def module_of(command: str) -> str:
    package = next(package for (package, _), group in GROUPS.items() if command in group)
    return f"{__package__}.{package}.{command.replace('-', '_')}"
