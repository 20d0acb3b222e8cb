"""`ax completion`: the shells only pass their words on, and all choices are worked out here."""

import io
import re
from contextlib import redirect_stdout, suppress
from importlib import import_module

from agent_exchange._cli.catalog import COMMANDS, DONE, module_of
from agent_exchange._cli.parsing import Parser
from agent_exchange._client.arguments import LogFilter
from agent_exchange._client.speaker import speaker
from agent_exchange._protocol.addresses import EVERYONE
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.links import HUB
from agent_exchange._protocol.states import Policy, State, Status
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
_NAME_FIRST = ("send", "ask", "policy", "rebind", "doctor", "spawn-status", "pending", "interrupt", "focus", "role")
_NAMES_THROUGHOUT = ("forget", "resume", "stop", "agents")
_ID_FIRST = ("status", "wait", "reply", "resolve", "cancel", "forward")
_CHOICES: dict[tuple[str, int], list[str]] = {
    ("policy", 1): list(Policy),
    ("resolve", 1): ["retry", "abandon"],
    ("hub", 0): ["init", "add", "remove"],
    ("broker", 0): ["status", "stop"],
    ("completion", 0): list(_SCRIPTS),
}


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
    if before[-1] in ("-name", "--name", "--agent") or (before[-1] == "-n" and command != "log"):
        return _names()
    if before[-1] == "--state":
        return list(State if command == "agents" else Status)
    if before[-1] == "--team":
        return sorted({name.partition("/")[0] for name in _names() if "/" in name})
    if current.startswith("-"):
        return _options(command) if command in COMMANDS else ["-name", "--new", "--role", "--branch"]
    if before == ["spawn"]:
        return list(installed())
    position = len([word for word in rest if not word.startswith("-")])
    if before[-1] == "--thread" or (command in _ID_FIRST and not position):
        with speaker() as client:
            return [entry["message_id"] for entry in reversed(client.log(LogFilter(), 20))]
    if command in ("send", "ask") and not position:
        return _targets(current)
    if command in ("link", "unlink") and not position:
        with speaker() as client:
            return [link["machine"] for link in client.links() if link["machine"] != HUB]
    if command == "up":
        from agent_exchange._team.file import load

        return [member.name for member in load(None).members]
    takes_name = (
        command in _NAMES_THROUGHOUT
        or (command in _NAME_FIRST and not position)
        or (command, position) == ("forward", 1)
    )
    return _names() if takes_name else [*_CHOICES.get((command, position), ())]


def _names() -> list[str]:
    """A team-mate's both ways."""
    with speaker() as client:
        agents = [agent for agent in client.agents(detail=True)["agents"] if not agent.get("unused")]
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


def _options(command: str) -> list[str]:
    """Read from the command's help, so that there is no second list to keep."""
    with redirect_stdout(text := io.StringIO()), suppress(SystemExit):
        import_module(module_of(command)).run(["--help"])
    described = text.getvalue().partition("examples:")[0]
    return sorted(set(re.findall(r"(?<![\w-])(?:--[a-z]+|-name|-cwd)\b", described)))
