"""`ax completion`: the shells only pass their words on, and all choices are worked out here."""

from argparse import Action
from contextlib import suppress
from typing import cast

from agent_exchange._cli.catalog import COMMANDS, DONE, HelpWanted, run_command
from agent_exchange._cli.parsing import Parser
from agent_exchange._client.speaker import speaker
from agent_exchange._protocol.addresses import EVERYONE
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.links import HUB
from agent_exchange._protocol.operations import Agents, Links, Log
from agent_exchange.adapter._registry import installed

# Each script hands the words before the cursor to `ax _complete`, and falls back on file names.
_SCRIPTS = {
    "bash": """\
_ax() {
  local IFS=$'\\n'
  COMPREPLY=($(compgen -W "$(ax _complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)" -- "${COMP_WORDS[COMP_CWORD]}"))
}
complete -o default -F _ax ax""",
    "zsh": """\
_ax() {
  local -a found=(${(f)"$(ax _complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  compadd -a found || _files
}
compdef _ax ax""",
    "fish": """\
function __ax_complete
  set -l current (commandline -ct)
  ax _complete (commandline -opc)[2..] "$current" 2>/dev/null
end
complete -c ax -f -a '(__ax_complete)'
complete -c ax -n 'test -z "$(__ax_complete)"' -F""",
}
# No parser has these, as they stand among the harness's own arguments.
_LAUNCH_FLAGS = ["-name", "--new", "--role", "--branch"]
_SPAWN_FLAGS = ["--branch", "--detached", "--help", "--json", "--role", "-cwd", "-name"]


def run(words: list[str]) -> int:
    parser = Parser(
        "completion",
        "bash|zsh|fish",
        'eval "$(ax completion bash)"     # in ~/.bashrc',
        'eval "$(ax completion zsh)"      # in ~/.zshrc, after compinit',
        "ax completion fish | source      # in ~/.config/fish/config.fish",
        about="It completes commands, options, agents' names and message ids.",
        reports=False,
    )
    parser.add_argument("shell", choices=list(_SCRIPTS))
    print(_SCRIPTS[parser.read(words).shell])
    return DONE


def complete(words: list[str]) -> int:
    """The last word is the one under the cursor."""
    *before, current = words or [""]
    with suppress(AxError):
        for candidate in _candidates(before, current):
            if candidate.startswith(current):
                print(candidate)
    return DONE


def _candidates(before: list[str], current: str) -> list[str]:
    if not before or before == ["help"]:
        return [*installed(), *COMMANDS]
    command, *rest = before
    if command == "spawn" or not (parser := _parser_of(command)):
        if before[-1] in ("-name", "--name", "-n"):
            return _names()
        if current.startswith("-"):
            return _SPAWN_FLAGS if command == "spawn" else _LAUNCH_FLAGS
        return list(installed()) if before == ["spawn"] else []
    argument = parser.argument_after(rest)
    if current.startswith("-") and not (argument and argument.option_strings):
        return parser.flags()
    return _values(command, argument, current) if argument else []


def _parser_of(command: str) -> Parser | None:
    try:
        if command in COMMANDS and command != "help":
            run_command(command, ["--help"])
    except HelpWanted as wanted:
        return cast(Parser, wanted.parser)
    return None


def _values(command: str, argument: Action, current: str) -> list[str]:
    if argument.choices:
        return list(argument.choices)
    if command == "up" and not argument.option_strings:
        from agent_exchange._team.file import load

        return [member.name for member in load(None).members]
    if command in ("send", "ask") and argument.dest == "target":
        return _targets(current)
    if argument.dest in ("name", "names", "agent", "target") and command != "hub":
        return _names()
    if argument.dest == "team":
        return sorted({name.partition("/")[0] for name in _names() if "/" in name})
    if argument.metavar == "ID":
        with speaker() as client:
            return [entry["message_id"] for entry in reversed(client.call(Log(limit=20)))]
    if argument.metavar == "MACHINE":
        with speaker() as client:
            return [link["machine"] for link in client.call(Links()) if link["machine"] != HUB]
    return []


def _names() -> list[str]:
    """A team-mate's both ways."""
    with speaker() as client:
        agents = [agent for agent in client.call(Agents(detail=True))["agents"] if not agent.get("unused")]
    whole = [f"{agent['team']}/{agent['name']}" for agent in agents if "team" in agent and "/" not in agent["name"]]
    return [*(agent["name"] for agent in agents), *whole]


def _targets(current: str) -> list[str]:
    """What can follow the last comma."""
    names = _names()
    groups = dict.fromkeys(f"{name.partition('/')[0]}/{EVERYONE}" for name in names if "/" in name)
    listed, comma, _ = current.rpartition(",")
    return [
        listed + comma + one
        for one in (*names, *groups, *[EVERYONE] * (len(names) > 1))
        if one not in listed.split(",")
    ]
