"""`ax up`: make the running team match `ax.toml`. The file may be a stranger's, so nothing runs that was not shown."""

import shlex
import sys
from argparse import Namespace
from pathlib import Path

from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import confirm
from agent_exchange._client import Client
from agent_exchange._client.speaker import person
from agent_exchange._launch.launcher import HEADLESS_FLAG
from agent_exchange._protocol.errors import AxError, UsageError
from agent_exchange._protocol.operations import Approval
from agent_exchange._protocol.results import SavedSession, TeamApproval
from agent_exchange._system.team_file import bad_team_file
from agent_exchange._team.changes import Change, removals
from agent_exchange._team.file import Member, TeamFile, with_work
from agent_exchange._team.starting import Report, Verdict
from agent_exchange._work.settings import word_settings
from agent_exchange.adapter import _registry

from .running import add_start_options, load_team, report_running, say, settled_sessions, start_and_report, stop


def run(words: list[str]) -> int:
    parser = Parser(
        "up",
        "[NAME ...] [options]",
        "ax up",
        "ax up --detached --yes",
        "ax up reviewer --new",
        about="A member that differs from the file is started again, and one that it no longer has is removed.\n"
        "Exits 0 when all are ready, and otherwise says what each one shows.",
    )
    parser.add_argument("names", metavar="NAME", nargs="*", help="only these members")
    parser.add_argument("-f", "--file", type=Path, help="default: the nearest ax.toml")
    parser.add_argument("-y", "--yes", action="store_true", help="run the file without asking")
    parser.add_argument("--new", action="store_true", help="give them new conversations")
    add_start_options(parser)
    options = parser.read(words)
    team = load_team(options.file)
    adapters = _registry.installed()
    for member in team.members:
        if member.harness not in adapters:
            fault = f"there is no harness {member.harness[:60]!r}. Choose from: {', '.join(adapters)}."
            raise bad_team_file(team.path, f"in [agents.{member.table}]: {fault}")
    with person(in_team=False) as client:
        team = with_work(team, client.call(Approval(team.team)))
        members = _chosen(team, options.names)
        sessions = {session["address"].lower(): session for session in settled_sessions(client, [])}
        changes, known = [], []
        for member in members:
            try:
                changes.append(Change(client, adapters, member, sessions, new=options.new))
            except AxError as error:
                known.append(_failure(member, error))
        gone = removals(client, team, sessions)
        lines = [*(line for change in changes for line in change.describe()), *(one.describe() for one in gone)]
        is_risky = bool(gone) or any(change.loss or change.interrupts for change in changes)
        approval = _ask_person(client, team, sessions, lines, options, is_risky=is_risky)
        tickets, to_stop = [], [one.session for one in gone]
        for change in changes:
            try:
                if change.starts:
                    tickets.append(change.ticket())
                    to_stop += [change.session] if change.session and change.restarts else []
                elif change.session:
                    known.append(report_running(change.session))
            except AxError as error:  # so one that runs is left running
                known.append(_failure(change.member, error))
        stop(client, to_stop)
        for removal in gone:
            removal.carry_out(client)
        if approval:  # last, as the earlier one tells who is to be removed
            client.call(Approval(team.team, approval))
        return start_and_report(client, tickets, known, options)


def _failure(member: Member, error: AxError) -> Report:
    return Report(member.address, Verdict.FAILED, f"[agents.{member.table}]: {error.message}")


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


def _ask_person(
    client: Client,
    team: TeamFile,
    sessions: dict[str, SavedSession],
    changes: list[str],
    options: Namespace,
    *,
    is_risky: bool,
) -> TeamApproval | None:
    """Returns what they have agreed to, if that is new."""
    members = [member.terms for member in team.members]
    present, earlier = (
        TeamApproval(file=str(team.path), digest=team.digest, members=members),
        client.call(Approval(team.team)),
    )
    if earlier != present:
        _show_file(team, earlier, sessions, options)
    for line in changes:
        say(line.replace("\n", "\\n"), options)
    if earlier == present and not is_risky:
        return None
    if not options.yes and not sys.stdin.isatty():
        raise AxError("not_approved", "nothing was changed, as there is no terminal to ask. To agree, add --yes.")
    if not options.yes and not confirm("Go on?"):
        raise AxError("declined", "nothing was changed.")
    return present


def _show_file(
    team: TeamFile, earlier: TeamApproval | None, sessions: dict[str, SavedSession], options: Namespace
) -> None:
    has_members = any(address.startswith(f"{team.team.lower()}/") for address in sessions)
    other = Path(earlier["file"]) if earlier and has_members else team.path
    if other.exists() and not other.parent.samefile(team.path.parent):
        raise bad_team_file(team.path, f'{other} has the team {team.team} already. Set team = "another-name".')
    has_changed = earlier and earlier["file"] == str(team.path) and earlier["digest"] != team.digest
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
    if len(team.members) > 1:
        say("Each of them may give work to the others, even to one that has wider permissions.", options)
    for line in word_settings([member.terms["work"] for member in team.members if "work" in member.terms]):
        say(line, options)
