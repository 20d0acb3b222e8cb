"""`ax reply`: answer a message, or follow up one of your own."""

from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import join_input, split_input
from agent_exchange._client.speaker import speaker

from .send import add_text_arguments, report


def run(words: list[str]) -> int:
    parser = Parser(
        "reply",
        "ID TEXT [options]",
        'ax reply msg_19b5… "yes, drop the column"',
        about="On a message of your own, this sends a follow-up.",
    )
    parser.add_argument("message_id", metavar="ID")
    add_text_arguments(parser)
    options = parser.read_with_text(words)
    text = join_input(*split_input(options.text))
    with speaker(options.alias) as client:
        return report(client.reply(options.message_id, text, key=options.key, urgent=options.urgent), options)
