"""`ax run`: ask a new headless agent one thing. However this command ends, that agent ends with it."""

import math
import os
import select
import signal
import sys
import termios
import time
from argparse import Namespace
from contextlib import ExitStack, chdir, suppress

from agent_exchange._cli.approving import word_dialog
from agent_exchange._cli.catalog import ASKED_BACK, DONE, FAILED
from agent_exchange._cli.parsing import Parser, seconds
from agent_exchange._cli.talk.ask import cost_of, word_remark, write_answer
from agent_exchange._cli.text import print_json, read_text
from agent_exchange._client import Client, copies_in
from agent_exchange._client.asking import await_reply
from agent_exchange._client.speaker import speaker
from agent_exchange._launch.headless import failure_of, launch_headless, repeat_warnings
from agent_exchange._launch.spawning import check_launch
from agent_exchange._launch.tickets import Ticket
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Agents, AnswerDialog, Cancel, Dismiss, Send, Track
from agent_exchange._protocol.reasons import Reason, Why, word_reasons
from agent_exchange._protocol.results import AgentInfo, Letter, Progress
from agent_exchange._protocol.sessions import Cause, Dialog
from agent_exchange._protocol.states import State
from agent_exchange._protocol.text import visible
from agent_exchange._system.process import Process
from agent_exchange.adapter import _registry

_LOOK_SECONDS = 0.5
_EXIT_SECONDS = 20
# Nobody can mend these while the command waits.
_HOPELESS = (Cause.SIGN_IN, Cause.BILLING, Cause.USAGE_LIMIT)
_NOBODY_TO_ASK = "Nobody is here to approve this. Do without it, or reply with the outcome failed."
_REFUSED = "The person has said no. Do without it, or reply with the outcome failed."


def run(words: list[str]) -> int:
    parser = Parser(
        "run",
        "HARNESS TEXT [-] [options] [-- the harness's own arguments]",
        _registry.fill_in_names('ax run {second} "Is the locking in db.py right?"'),
        _registry.fill_in_names('git diff | ax run {first} "Review this" - --timeout 10m -- --model MODEL'),
        about="Its exit codes are those of `ax ask`.\nIt asks you about each dialog, and with no terminal it denies.",
    )
    parser.add_argument("harness", metavar="HARNESS")
    parser.add_argument("text", metavar="TEXT", nargs="+", help="the task; - stands for standard input")
    parser.add_argument("--cwd", default=".", metavar="DIR", help="the folder to work in")
    parser.add_argument("--timeout", type=seconds, metavar="TIME", help="give up after this long")
    ours = words.index("--") if "--" in words else len(words)
    options, adapters = parser.read_with_text(words[:ours]), _registry.installed()
    cwd = os.path.abspath(os.path.expanduser(options.cwd))
    ticket = Ticket(options.harness, f"run-{os.urandom(4).hex()}", cwd, words[ours + 1 :], headless=True)
    check_launch(adapters, ticket)
    text, is_piped = read_text(options.text)
    for number in (signal.SIGTERM, signal.SIGHUP):  # as when a CI job is cancelled
        signal.signal(number, signal.default_int_handler)
    with speaker(in_team=False) as client, ExitStack() as afterwards:
        afterwards.callback(client.wait_for, Dismiss(ticket.name), _EXIT_SECONDS)
        with chdir(cwd):
            folder = launch_headless(adapters, ticket, os.environ, ends_with=Process.of(os.getpid()))
        afterwards.callback(repeat_warnings, folder.path)
        return _ask(client, Send(ticket.name, text, awaited=True, is_piped=is_piped), options)


def _ask(client: Client, send: Send, options: Namespace) -> int:
    message_id = copies_in(client.call(send), send.target)[0]["message_id"]
    try:
        reply = _await_answer(client, send.target, message_id, options.timeout)
    except (AxError, KeyboardInterrupt) as error:
        if client.call(Track(message_id)).get("request") == "open":  # or its true ending would be lost
            client.call(Cancel(message_id))
        if not isinstance(error, AxError) or "text" not in error.details:
            raise
        return _print_other_answer(client, error, options)
    if options.json:
        print_json({**reply, **cost_of(client, message_id)})
    else:
        write_answer(reply["text"])
    sys.stdout.flush()
    return DONE


def _print_other_answer(client: Client, error: AxError, options: Namespace) -> int:
    is_question = error.code == "question"
    remark = "that answer says that the task has not been done."
    if is_question:
        remark = "that is a question, and the agent has ended. Run it again, with the answer in your text."
    if options.json:
        print_json({**error.as_json(), "message": remark, **cost_of(client, error.details["message_id"])})
    else:
        write_answer(error.details["text"])
        print(f"ax: {remark}", file=sys.stderr)
    return ASKED_BACK if is_question else FAILED


def _await_answer(client: Client, name: str, message_id: str, patience: float | None) -> Letter:
    deadline, said = time.monotonic() + (math.inf if patience is None else patience), set[str]()

    def say(line: str) -> None:
        if line not in said:
            said.add(line)
            print(f"ax: {visible(line)}", file=sys.stderr, flush=True)

    def say_remarks(step: Progress) -> None:
        for remark in step.get("remarks", ()):
            say(word_remark(remark))

    while True:
        try:
            return await_reply(client, message_id, min(deadline - time.monotonic(), _LOOK_SECONDS), say_remarks)
        except AxError as error:
            if error.code == "no_reply":
                raise _with_last_words(error, message_id, _info_of(client, name)) from None
            if error.code != "timeout":
                raise
        info = _info_of(client, name)
        if not info or info["state"] == State.OFFLINE:
            raise AxError("harness_failed", f"the agent ended with no answer. {failure_of(client, name)}".strip())
        if info.get("failure") in _HOPELESS:
            raise AxError("no_reply", f"the task is cancelled. {info.get('note', '')}".partition(" AX will try")[0])
        if time.monotonic() >= deadline:
            raise AxError("timeout", f"the time is up, so the task is cancelled. {info.get('note', '')}".strip())
        if "dialog" in info:
            _answer_dialog(client, name, info["dialog"], deadline)
        elif "note" in info:
            say(f"still waiting: {info['note']}")


def _info_of(client: Client, name: str) -> AgentInfo | None:
    return next((one for one in client.call(Agents(detail=True))["agents"] if one["name"] == name), None)


def _with_last_words(error: AxError, message_id: str, info: AgentInfo | None) -> AxError:
    """The agent ends with this command, so they can be read nowhere else, and the request cannot be forwarded."""
    cause = error.message.replace(f" {word_reasons(Reason(Why.CAN_FORWARD, message_id=message_id))}", "")
    said = f" Its last words were:\n{info['last_words']}" if info and "last_words" in info else ""
    return AxError(error.code, cause + said, **error.details)


def _answer_dialog(client: Client, name: str, dialog: Dialog, deadline: float) -> None:
    print(word_dialog(name, dialog), file=sys.stderr)
    if not dialog["answerable"]:
        raise AxError("unsupported", "AX cannot answer that, so the task is cancelled. Use the harness in a terminal.")
    denial = _NOBODY_TO_ASK if not sys.stderr.isatty() else None if _agrees(deadline) else _REFUSED
    with suppress(AxError):  # it was answered elsewhere
        client.call(AnswerDialog(dialog["id"], denial))
        if denial is _NOBODY_TO_ASK:
            print("ax: denied, as there is no terminal to ask. To allow it, add arguments after --.", file=sys.stderr)


def _agrees(deadline: float) -> bool:
    """Standard input may be the task. What was typed before the question does not answer it."""
    with open(os.ttyname(sys.stderr.fileno())) as terminal:
        termios.tcflush(terminal, termios.TCIFLUSH)
        print("Approve this, once? [y/N] ", end="", file=sys.stderr, flush=True)
        left = None if deadline == math.inf else max(deadline - time.monotonic(), 0)
        return bool(select.select([terminal], [], [], left)[0]) and terminal.readline().strip().lower() in ("y", "yes")
