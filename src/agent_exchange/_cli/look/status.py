"""`ax status`: one message's timeline, and why it is not moving."""

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_json
from agent_exchange._client.speaker import speaker


def run(words: list[str]) -> int:
    parser = Parser("status", "ID [--json]", "ax status msg_19b5…", about="If it is not moving, this says why.")
    parser.add_argument("message_id", metavar="ID")
    options = parser.read(words)
    with speaker() as client:
        timeline = client.track(options.message_id)
    if options.json:
        print_json(timeline)
    else:
        from agent_exchange._cli.display import console, timeline_view

        console().print(timeline_view(timeline))
    return DONE
