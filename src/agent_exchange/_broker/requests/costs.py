"""The tokens that each turn and each request has used, and what follows when an agent has used its budget.

A request costs all the turns in which its recipient had it open, so one turn can count for several.
"""

import json
from collections.abc import Sequence

from msgspec.structs import replace

from agent_exchange._mailbox.rows import Turn
from agent_exchange._protocol import results
from agent_exchange._protocol.messages import Event, Message
from agent_exchange._protocol.operations import Cost
from agent_exchange._protocol.reasons import Reason, Why, word_reasons
from agent_exchange._protocol.sessions import Meter, Milestone, Tokens
from agent_exchange._protocol.states import State

from .. import agents, errands, mail
from ..core import Broker, Caller, Need, Parked, Remembered, answers, tick
from ..errands import Errand, Pile
from .fallback import fall_back
from .standing import set_back

# Each agent, with the position of each request that it has let go of in its running turn.
_LET_GO = Remembered[tuple[int, int], None]()
# By agent, the positions of all the requests of its last turn.
_OF_LAST_TURN = Remembered[int, frozenset[int]]()
# The agents whose last turn is the latest that has a row.
_HAD_TOKENS = Remembered[int, None]()
_OVER_BUDGET = Remembered[int, None]()


@mail.changed.listen
def _note_letting_go(broker: Broker, before: Message, after: Message, event: Event | None) -> None:
    has_left = before.is_open and (not after.is_open or after.recipient != before.recipient)
    is_in_turn = has_left and agents.presence_of(broker, before.recipient).state is not State.IDLE
    if is_in_turn and (before.is_read or after.is_read):
        _LET_GO.of(broker)[before.recipient, before.seq] = None


@agents.reported.listen
def _count(broker: Broker, agent_id: int, milestones: Sequence[Milestone]) -> None:
    presence = agents.presence_of(broker, agent_id)
    has_ended = any("ending" in one and not one.get("retrying") for one in milestones)
    meter = presence.view.get("meter")
    if meter and (more := _read(broker, agent_id, meter)):
        _add(broker, agent_id, more, is_late=presence.state is State.IDLE and not has_ended)
    if has_ended:
        _close_turn(broker, agent_id)
    _check_budget(broker, agent_id)


def _read(broker: Broker, agent_id: int, meter: Meter) -> Tokens | None:
    """What the meter has gained since the last report."""
    if not (launch := broker.agents.launch(agent_id)) or (last := json.loads(launch.meter)) == meter:
        return None
    broker.agents.save_launch(replace(launch, meter=json.dumps(meter)))
    if not last or last["id"] != meter["id"]:
        last = Tokens(input=0, cached=0, output=0)
    more = Tokens(
        input=meter["input"] - last["input"],
        cached=meter["cached"] - last["cached"],
        output=meter["output"] - last["output"],
    )
    return more if more["input"] > 0 or more["output"] > 0 else None


def _add(broker: Broker, agent_id: int, more: Tokens, *, is_late: bool) -> None:
    """Late tokens are those of a turn that has ended, or of a subagent that has outlived it."""
    turn, now = broker.tokens.latest_turn(agent_id), broker.now()
    if not turn or (turn.is_over and (not is_late or agent_id not in _HAD_TOKENS.of(broker))):
        turn = Turn(agent_id, max(now, turn.at + 0.001) if turn else now, is_over=is_late)
    broker.tokens.save_turn(
        replace(
            turn,
            input=turn.input + more["input"],
            cached=turn.cached + more["cached"],
            output=turn.output + more["output"],
        )
    )
    if turn.is_over:
        _HAD_TOKENS.of(broker)[agent_id] = None
        broker.tokens.charge(_OF_LAST_TURN.of(broker).get(agent_id, ()), more)


@agents.vacated.listen
def _close_turn(broker: Broker, agent_id: int) -> None:
    let_go = frozenset(seq for agent, seq in _LET_GO.of(broker) if agent == agent_id)
    _OF_LAST_TURN.of(broker)[agent_id] = worked_on = let_go | broker.messages.read_and_owed_by(agent_id)
    for seq in let_go:
        _LET_GO.of(broker).discard((agent_id, seq))
    _HAD_TOKENS.of(broker).discard(agent_id)
    if (turn := broker.tokens.latest_turn(agent_id)) and not turn.is_over:
        _HAD_TOKENS.of(broker)[agent_id] = None
        broker.tokens.save_turn(replace(turn, is_over=True))
        broker.tokens.charge(worked_on, turn.tokens)


@answers(Cost)
def cost(broker: Broker, caller: Caller, call: Cost) -> results.Cost | Parked:
    request = mail.visible_message(broker, caller, call.message_id)
    if (request.recipient, request.seq) in _LET_GO.of(broker):
        return Parked(frozenset({request.recipient}))
    return {"tokens": tokens} if (tokens := broker.tokens.of_request(request.seq)) else {}


def _check_budget(broker: Broker, agent_id: int) -> None:
    """The running turn may still answer, so senders are told only after it."""
    if not (budget := agents.spent_budget(broker, broker.agents[agent_id])):
        return
    if agent_id not in _OVER_BUDGET.of(broker):
        _OVER_BUDGET.of(broker)[agent_id] = None
        reason = Reason(Why.OVER_BUDGET, broker.name_of(agent_id), detail=str(budget))
        broker.alert(Need.BUDGET, agent_id, word_reasons(reason))
    if agents.presence_of(broker, agent_id).state is State.IDLE:
        fall_back(broker, {agent_id})
        errands.begin(broker, Errand.OVER_BUDGET, agent_id, Pile.OWED)


@errands.does(Errand.OVER_BUDGET)
def _tell_of_budget(broker: Broker, agent_id: int, owed: list[Message]) -> None:
    for message in owed:
        if not broker.work.has_answer_to(message):
            set_back(broker, message, Event.OVER_BUDGET)


@tick.listen
def _release_from_budget(broker: Broker) -> None:
    """Nothing else says when old turns leave the last 24 hours, or the limit is raised."""
    for agent_id in list(_OVER_BUDGET.of(broker)):
        if not agents.spent_budget(broker, broker.agents[agent_id]):
            _OVER_BUDGET.of(broker).discard(agent_id)
            broker.agent_changed(agent_id)
