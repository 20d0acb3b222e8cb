"""`ax ask`: send a question of any size, and print nothing but its reply."""

from contextlib import nullcontext

from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import join_input, split_input
from agent_exchange._client import copies_in
from agent_exchange._client.speaker import speaker
from agent_exchange._system.large_input import input_on_file

from .send import add_send_arguments, check_target
from .wait import add_timeout, print_replies, print_reply


def run(words: list[str]) -> int:
    parser = Parser(
        "ask",
        "NAME TEXT [options]",
        'ax ask api "which port do you listen on?"',
        'ax ask api,web "are you done?"',
        'git diff | ax ask reviewer "check the locking" - --from ci --timeout 10m',
        about="Exits 1 if it will get none, and 3 if the time is up.\n"
        "Piped input over the size limit, up to 10 MB, goes to a private file whose path is sent.",
    )
    add_send_arguments(parser)
    add_timeout(parser)
    options = parser.read_with_text(words)
    check_target(options)
    typed, piped = split_input(options.text)
    with speaker(options.alias) as client:
        is_large = piped and len(join_input(typed, piped).encode(errors="replace")) > client.greeting()["message_bytes"]
        with input_on_file(client.home, piped) if is_large else nullcontext(piped) as appendix:
            text = join_input(typed, appendix)
            sent = client.send(
                options.target, text, key=options.key, ttl=options.ttl, awaited=True, urgent=options.urgent
            )
        copies = copies_in(sent, options.target)
        if "messages" in sent:
            return print_replies(client, copies, options)
        return print_reply(client, copies[0]["message_id"], options)
