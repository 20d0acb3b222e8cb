"""What the person finds on coming back to each real harness: tokens, last words, dialogs and lasting failures.

A harness's rig module names in `LACKS` what the harness gives AX no way to do: "tokens", "last_words", "dialog"
(to tell what is asked) or "answer". Its `LASTING` maps each failure that the scripted model can give to words of
the remedy.
"""

import itertools
import json

import pytest

from tests.rig.model import Call, Say, Shell
from tests.rig.terminal import until

pytestmark = [pytest.mark.live, pytest.mark.xdist_group("coming-back")]

REASON = "use the staging server"
LAST_WORDS = "Should I also tag a release?"


def can(agent, ability):
    return ability not in getattr(agent.dialect, "LACKS", ())


def total(bills):
    return {kind: sum(getattr(bill, kind) for bill in bills) for kind in ("input", "cached", "output")}


def fair_totals(bills, optional):
    """A harness may or may not count what it asks for on the side, such as a title."""
    choices = (chosen for size in range(len(optional) + 1) for chosen in itertools.combinations(optional, size))
    return [total([*bills, *chosen]) for chosen in choices]


def test_tokens_last_words_and_a_lasting_failure(world, harness):
    agent, model = world.launch(harness, "agent"), world.models[harness]
    answer = world.json("ask", "agent", "What does this cost?")
    agent.rest()
    of_request = model.bills[:]

    agent.tell(Call("list_agents", {}), Say(f"All of it is merged. {LAST_WORDS}"))
    agent.shows(LAST_WORDS)
    agent.reach("idle")
    if can(agent, "last_words"):
        until(lambda: agent.info().get("last_words", "").endswith(LAST_WORDS), "last words", 10)
    else:
        assert "last_words" not in agent.info()
    if can(agent, "tokens"):
        until(lambda: agent.info().get("tokens") in fair_totals(model.bills, model.other_bills), "billed tokens", 10)
        # The answer comes before its turn has ended, so the last requests may be missing.
        if "tokens" in answer:
            assert any(answer["tokens"] in fair_totals(of_request[:n], model.other_bills) for n in range(1, 4))
    else:
        assert "tokens" not in agent.info() | answer

    for failure, remedy in getattr(agent.dialect, "LASTING", {404: "choose another"}).items():
        agent.brain.failing = failure
        assert remedy in world.refusal("ask", "agent", "Are you there?", "--timeout", "45")
        agent.reach("failed")
        agent.brain.failing = None
        agent.call(Call("list_agents", {}))
        agent.reach("idle")


def open_dialog(agent, name):
    """Returns the dialog as AX shows it, and the file that its command makes."""
    command = f"python3 -c \"open('{name}', 'w'); print('{'wide ' * 60}end')\""
    agent.tell(Shell(command))
    agent.shows(agent.dialect.DIALOG)
    agent.reach("waiting")
    (listed,) = agent.world.json("agents")
    dialog = listed["dialog"]
    if can(agent, "dialog"):
        assert dialog["tool"]
        assert command in dialog["detail"]
    assert dialog["answerable"] == can(agent, "answer")
    return dialog["id"], agent.workspace / name


def test_a_dialog_is_shown_whole_and_the_first_answer_wins(world, harness):
    agent = world.launch(harness, "agent")
    stale, made = open_dialog(agent, "by-keyboard")
    if not can(agent, "answer"):
        world.refusal("approve", stale)
        assert not made.exists()
    agent.approve()
    until(made.exists, "run of the command")
    agent.rest()
    until(lambda: "dialog" not in agent.info(), "end of the dialog", 10)
    if not can(agent, "answer"):
        return

    dialog, made = open_dialog(agent, "denied")
    world.refusal("approve", stale)
    assert agent.info()["dialog"]["id"] == dialog
    world.ax("deny", dialog, REASON)
    until(lambda: REASON in json.dumps(agent.brain.turns[-1].raw), "reason in the model's request")
    agent.rest()
    assert not made.exists()

    dialog, made = open_dialog(agent, "approved")
    world.ax("approve", dialog)
    until(made.exists, "run of the command")
    agent.rest()
    world.refusal("deny", dialog, REASON)
    assert "dialog" not in agent.info()
