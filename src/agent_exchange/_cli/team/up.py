"""`ax up`: start or resume what `ax.toml` lists. The file may be a stranger's, so nothing runs that was not shown."""

import shlex
import sys
from argparse import Namespace
from pathlib import Path

from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import confirm
from agent_exchange._client import Client
from agent_exchange._client.speaker import person
from agent_exchange._launch.launcher import HEADLESS_FLAG
from agent_exchange._launch.options import EarlierOptions, read_arguments, without_opening
from agent_exchange._launch.spawning import check_launch
from agent_exchange._launch.tickets import Ticket
from agent_exchange._launch.worktrees import original_of, worktree_for
from agent_exchange._protocol.errors import AxError, UsageError
from agent_exchange._protocol.operations import Approval
from agent_exchange._protocol.results import SavedSession, TeamApproval
from agent_exchange._system.team_file import bad_team_file
from agent_exchange._team import file
from agent_exchange._team.file import Member, TeamFile
from agent_exchange._team.starting import Report, Verdict
from agent_exchange.adapter import _registry

from .running import add_start_options, report_running, say, settled_sessions, start_and_report


def run(words: list[str]) -> int:
    parser = Parser(
        "up",
        "[NAME ...] [options]",
        "ax up",
        "ax up --detached --yes",
        about="Running members are left alone.\nExits 0 when all are ready, and otherwise says what each one shows.",
    )
    parser.add_argument("names", metavar="NAME", nargs="*", help="only these members")
    parser.add_argument("-f", "--file", type=Path, help="default: the nearest ax.toml")
    parser.add_argument("-y", "--yes", action="store_true", help="run the file without asking")
    add_start_options(parser)
    options = parser.read(words)
    team = file.load(options.file)
    members, adapters = _chosen(team, options.names), _registry.installed()
    for member in team.members:
        if member.harness not in adapters:
            fault = f"there is no harness {member.harness[:60]!r}. Choose from: {', '.join(adapters)}."
            raise bad_team_file(team.path, f"in [agents.{member.table}]: {fault}")
    with person(in_team=False) as client:
        sessions = {session["address"].lower(): session for session in settled_sessions(client, [])}
        # A plain agent of its name becomes the member.
        earlier = {one.name: sessions.get(one.address.lower()) or sessions.get(one.name.lower()) for one in members}
        losses = [loss for member in members if (loss := _loss(adapters, member, earlier[member.name]))]
        _get_approval(client, team, sessions, losses, options)
        tickets, known = [], []
        for member in members:
            session = sessions.get(member.address.lower())
            if session and session["launch"]:
                known.append(report_running(session))
                continue
            try:
                tickets.append(_ticket(adapters, member, earlier[member.name]))
            except AxError as error:
                known.append(Report(member.address, Verdict.FAILED, f"[agents.{member.table}]: {error.message}"))
        return start_and_report(client, tickets, known, options)


def _chosen(team: TeamFile, names: list[str]) -> list[Member]:
    if not team.members:
        raise bad_team_file(team.path, "it lists no agent. Add a table such as [agents.lead], with a harness.")
    wanted = {name.removeprefix("@").lower(): name for name in names}

    def forms(member: Member) -> set[str]:
        return {form.lower() for form in (member.name, member.address, member.table, member.terms.get("pool", ""))}

    if unknown := [name for form, name in wanted.items() if not any(form in forms(one) for one in team.members)]:
        raise UsageError(
            f"{team.path} has no {unknown[0][:60]!r}. It has: {', '.join(one.name for one in team.members)}."
        )
    return [member for member in team.members if not names or forms(member) & wanted.keys()]


def _loss(adapters: dict[str, str], member: Member, session: SavedSession | None) -> str:
    """The restrictions that a member had at its last launch, perhaps by hand, and that the file lacks."""
    if not session or session["launch"] or not session["has_conversation"] or session["harness"] != member.harness:
        return ""
    if session["address"].lower() != member.address.lower() and member.cwd != _project_of(session):
        return ""
    harness = _registry.load(adapters[member.harness])
    lost = EarlierOptions(harness, session).restrictions_beyond(read_arguments(harness, member.args))
    return f"{member.address} will lose its earlier options {shlex.join(lost)}" if lost else ""


def _project_of(session: SavedSession) -> str:
    return original_of(session["workspace"], session["branch"])


def _get_approval(
    client: Client, team: TeamFile, sessions: dict[str, SavedSession], losses: list[str], options: Namespace
) -> None:
    members = [member.terms for member in team.members]
    present, earlier = (
        TeamApproval(file=str(team.path), digest=team.digest, members=members),
        client.call(Approval(team.team)),
    )
    if earlier == present and not losses:
        return
    has_members = any(address.startswith(f"{team.team.lower()}/") for address in sessions)
    other = Path(earlier["file"]) if earlier and has_members else team.path
    if other.exists() and not other.parent.samefile(team.path.parent):
        raise bad_team_file(team.path, f'{other} has the team {team.team} already. Set team = "another-name".')
    has_changed = earlier and earlier["file"] == present["file"] and earlier["digest"] != present["digest"]
    say(f"{team.path} {'has changed, and ' if has_changed else ''}will run:", options)
    for member in team.members:
        ours = [
            *(["--role", member.role] if member.role else []),
            *(["--branch", member.branch] if member.branch else []),
            *([HEADLESS_FLAG] if member.headless else []),
        ]
        command = shlex.join(["ax", member.harness, "-name", member.address, *ours, *member.args])
        say(f"  cd {shlex.quote(member.cwd)} && {command}".replace("\n", "\\n"), options)
        if fallback := member.terms.get("fallback"):
            say(f"    If it meets a limit, {fallback} takes over its requests.", options)
    if len(members) > 1:
        say("Each of them may give work to the others, even to one that has wider permissions.", options)
    for loss in losses:
        say(loss.replace("\n", "\\n"), options)
    if not options.yes and not sys.stdin.isatty():
        raise AxError("not_approved", "nothing was started, as there is no terminal to ask. To agree, add --yes.")
    if not options.yes and not confirm("Run these?"):
        raise AxError("declined", "nothing was started.")
    client.call(Approval(team.team, present))


def _ticket(adapters: dict[str, str], member: Member, session: SavedSession | None) -> Ticket:
    ticket = Ticket(
        member.harness, member.address, member.cwd, member.args, member.role, member.branch, member.headless
    )
    cwd, args = check_launch(adapters, ticket), member.args
    cwd = worktree_for(cwd, member.branch, session) if member.branch else cwd
    if session and session["has_conversation"] and (session["harness"], session["workspace"]) == (member.harness, cwd):
        harness = _registry.load(adapters[member.harness])
        EarlierOptions(harness, session).check_variables()
        args = without_opening(harness, read_arguments(harness, args))
        cwd = session["folder"] if Path(session["folder"]).is_dir() else cwd
    return ticket._replace(cwd=cwd, args=args)
