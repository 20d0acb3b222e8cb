"""`ax resume`: reopen a name with its harness, folder and options, from anywhere. It prints what it runs."""

import os
import shlex
import sys

from agent_exchange._cli.parsing import Parser
from agent_exchange._client.speaker import person
from agent_exchange._launch.launcher import HEADLESS_FLAG, launch_agent
from agent_exchange._launch.options import EarlierOptions
from agent_exchange._launch.spawning import check_launch
from agent_exchange._launch.tickets import Ticket
from agent_exchange._launch.worktrees import original_of, worktree_for
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Workers
from agent_exchange._protocol.results import SavedSession
from agent_exchange._team.starting import Report, Verdict
from agent_exchange.adapter import _registry

from .running import add_start_options, report_running, say, settled_sessions, start_and_report


def run(words: list[str]) -> int:
    parser = Parser(
        "resume",
        "NAME ...|--all [options]",
        "ax resume api",
        "ax resume --all --detached",
        about="One agent opens in this terminal, and several side by side.\nAn opening prompt is not repeated.",
    )
    parser.add_argument("names", metavar="NAME", nargs="*")
    parser.add_argument("--all", action="store_true", help="every agent that is offline and has a conversation")
    add_start_options(parser)
    options = parser.read(words)
    if bool(options.names) == options.all:
        parser.error("give some names, or --all")
    opens_here = len(options.names) == 1 and not options.detached and not options.json
    adapters, tickets, known = _registry.installed(), [], []
    with person(in_team=not options.all) as client:
        for session in {one["address"]: one for one in settled_sessions(client, options.names)}.values():
            is_resumable = session["has_conversation"] or session["is_headless"]
            if options.all and (session["is_attached"] or session["launch"] or not is_resumable):
                continue
            if session["launch"]:
                known.append(report_running(session))
                continue
            try:
                tickets.append(ticket := ticket_for(adapters, session))
            except AxError as error:
                if opens_here:
                    raise
                known.append(Report(session["address"], Verdict.FAILED, error.message))
            else:
                say(_describe(ticket), options)
        if not tickets and not known:
            say("There is no agent to resume.", options)
    if not (opens_here and len(tickets) == 1 and not known and not tickets[0].headless):
        with person(in_team=False) as client:  # or a plain name could stand for a member of the team
            return start_and_report(client, tickets, known, options)
    sys.stdout.flush()
    os.chdir(tickets[0].cwd)
    os.environ["PWD"] = tickets[0].cwd
    return launch_agent(adapters, tickets[0])


def ticket_for(adapters: dict[str, str], session: SavedSession) -> Ticket:
    name, harness = session["address"], session["harness"]
    if session["is_attached"]:
        raise AxError("not_launched", f"AX did not launch {name}, so it cannot resume it. Start its own program.")
    _remake_worktree(session)
    if not (cwd := next(filter(os.path.isdir, (session["folder"], session["workspace"])), None)):
        launch = f"ax {harness} -name {name}"
        remedy = f"If you have moved it, run `{launch}` in its new place. Or start afresh with `{launch} --new`."
        raise AxError("no_folder", f"{session['workspace']} is gone. {remedy}")
    args = EarlierOptions(_registry.load(_registry.find(adapters, harness)), session).exactly()
    ticket = Ticket(harness, name, cwd, args, branch=session["branch"] or None, headless=session["is_headless"])
    return ticket._replace(cwd=check_launch(adapters, ticket))


def _remake_worktree(session: SavedSession) -> None:
    """At its old path, where the harness finds the conversation again."""
    project = original_of(session["workspace"], session["branch"])
    if not os.path.isdir(session["workspace"]) and os.path.isdir(project):
        with person(in_team=False) as client:
            (work,) = (one["settings"] for one in client.call(Workers()) if one["address"] == session["address"])
        worktree_for(project, session["branch"], session, work)


def _describe(ticket: Ticket) -> str:
    words = ["ax", ticket.harness, "-name", ticket.name, *[HEADLESS_FLAG] * ticket.headless, *ticket.args]
    return f"cd {shlex.quote(ticket.cwd)} && {shlex.join(words)}"
