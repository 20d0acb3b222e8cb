"""`ax policy`: say what happens to an agent's mail."""

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_json
from agent_exchange._client.speaker import speaker
from agent_exchange._protocol.states import Policy

_EFFECTS = {Policy.ACCEPT: "is delivered", Policy.HOLD: "is stored, and waits", Policy.REFUSE: "is refused"}


def run(words: list[str]) -> int:
    parser = Parser(
        "policy",
        "NAME accept|hold|refuse",
        "ax policy web hold",
        "ax policy web accept",
        "ax policy @devbox refuse",
        about="`refuse` also refuses the mail that is queued. @MACHINE covers all mail from a linked machine.",
    )
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("policy", choices=[policy.value for policy in Policy])
    options = parser.read(words)
    with speaker() as client:
        result = client.set_policy(options.name, Policy(options.policy))
    if options.json:
        print_json(result)
    else:
        name = result["name"]
        whose = f"Mail from {name[1:]}" if name.startswith("@") else f"{name}'s mail"
        print(f"{whose} {_EFFECTS[result['policy']]}.")
    return DONE
