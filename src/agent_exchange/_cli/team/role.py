"""`ax role`: say what an agent is for. Its peers see that, and it is told with its next message or tool result."""

from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_result
from agent_exchange._client.speaker import person
from agent_exchange._protocol.addresses import check_role
from agent_exchange._protocol.operations import SetRole


def run(words: list[str]) -> int:
    parser = Parser("role", "NAME TEXT", 'ax role qa "Runs the tests, and reports what fails"', about='"" removes it.')
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("text", metavar="TEXT", nargs="+")
    options = parser.read_with_text(words)
    with person() as client:
        result = client.call(SetRole(options.name, check_role(" ".join(options.text))))
    return print_result(options, result, f"{result['name']}'s role: {result['role'] or 'none'}")
