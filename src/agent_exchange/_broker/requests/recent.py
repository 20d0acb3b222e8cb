"""What has happened while the person looked away: the requests that have ended, and the tokens."""

from collections.abc import Iterable

from agent_exchange._protocol import results
from agent_exchange._protocol.messages import Event, Message, Standing
from agent_exchange._protocol.operations import Recent
from agent_exchange._protocol.results import EndedRequest, Spending
from agent_exchange._protocol.sessions import Tokens
from agent_exchange._protocol.states import ReplyOutcome

from .. import mail
from ..core import Broker, Caller, answers


@answers(Recent)
def recent(broker: Broker, caller: Caller, call: Recent) -> results.Recent:
    """A question is part of the request that it is about."""
    newest, more = broker.messages.ended_since(call.since, call.limit)
    ended = [_ended(broker, one, caller) for one in newest if one.outcome is not ReplyOutcome.QUESTION]
    return results.Recent(ended=ended, more_ended=more, tokens=_spending(broker, call.since))


def _ended(broker: Broker, message: Message, reader: Caller) -> EndedRequest:
    assert message.request
    request, has_declined = message.request, message.request.setback is Event.GAVE_UP
    ended = EndedRequest(
        message_id=message.id,
        sender=broker.name_of(message.sender, reader.team),
        target=broker.name_of(message.recipient, reader.team),
        preview=broker.messages.preview(message),
        ended_at=mail.timestamp(request.ended_at or 0),
        ending="done" if request.standing is Standing.ANSWERED else "declined" if has_declined else request.standing,
    )
    if (request.standing is Standing.ANSWERED or has_declined) and (answer := broker.messages.answer_to(message)):
        ended["answer"] = broker.messages.preview(answer)
        if work := broker.work.facts(answer):
            ended["work"] = work
    elif request.standing is Standing.FAILED:
        ended["reason"] = mail.reason(broker, message, reader.kind)
    if tokens := broker.tokens.of_request(message.seq):
        ended["tokens"] = tokens
    return ended


def _spending(broker: Broker, since: float) -> Spending:
    if not (used := [(broker.agents[agent_id], tokens) for agent_id, tokens in broker.tokens.by_agent(since).items()]):
        return {}
    names, teams = {str(agent.address) for agent, _ in used}, {agent.team for agent, _ in used if agent.team}
    return {
        **_sum(tokens for _, tokens in used),
        # A name that was forgotten and taken again is two agents.
        "agents": {name: _sum(tokens for one, tokens in used if str(one.address) == name) for name in sorted(names)},
        "teams": {team: _sum(tokens for one, tokens in used if one.team == team) for team in sorted(teams)},
    }


def _sum(parts: Iterable[Tokens]) -> Tokens:
    columns = zip(*((one["input"], one["cached"], one["output"]) for one in parts), strict=True)
    input, cached, output = map(sum, columns)
    return Tokens(input=input, cached=cached, output=output)
