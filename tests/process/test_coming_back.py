"""`ax status`, `ax approve` and `ax deny`, as the person uses them."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from agent_exchange._cli.look.needs import needs_in
from agent_exchange._cli.look.snapshot import Snapshot
from tests.rig.crowd import MIGRATION, Extra, busy_shop
from tests.rig.terminal import until

SEEN_AT_ONCE = (
    "3 need you",
    "shop/db asks for Bash: alembic upgrade head",
    "shop/docs's last turn failed",
    "shop/lead: Should I also tag a release?",
    "41 of 60 tests pass",
    "All pass.",
    "1 failed",
)


def screen_with(tmux, pane, *texts):
    """All at one moment. The console draws one panel after another."""

    def shows_all():
        screen = tmux.screen(pane)
        return all(text in screen for text in texts) and screen

    return until(shows_all, f"screen with all of {texts}")


def test_a_team_of_15_fits_one_screen_in_status_and_in_the_console(box, tmux):
    team = busy_shop(box, testers=9)
    for number in range(4):  # each is a notice from AX to that tester, and newer than all the work
        team[f"tester{number}"].get(note := box.send(f"shop/tester{number}", "never mind"))
        box.call("cancel", message_id=note)
    for size in ("80x24", "160x45"):
        tmux.run("set-option", "default-size", size)
        pane = tmux.open(["sh", "-c", "ax status; echo prompt; sleep 60"], box.root)
        screen = until(lambda pane=pane: "prompt" in (screen := tmux.screen(pane)) and screen, "status")
        wanted = (*SEEN_AT_ONCE, "1 declined, 11 done", "Version 5 needs", "6.4M in (5.1M cached), 226k out")
        assert ([text for text in wanted if text not in screen], screen.startswith(" AX ")) == ([], True), screen
        pane = tmux.open(["ax", "inbox"], box.root)
        screen = screen_with(tmux, pane, *SEEN_AT_ONCE, "6.7M tokens")
        assert size != "80x24" or "Stop work" not in screen
        tmux.keys(pane, "q")

    status = box.json("status")
    assert [(need["kind"], need["agent"], need.get("dialog")) for need in status["needs_you"]] == [
        ("dialog", "shop/db", MIGRATION),
        ("failed", "shop/docs", None),
        ("question", "shop/lead", None),
    ]
    assert [request["progress"] for request in status["open"]] == ["Written. Now applying it.", "41 of 60 tests pass"]
    assert (len(status["ended"]), status["tokens"]["teams"]["shop"]["output"]) == (12, 225_750)
    assert box.json("status", "--since", "0s") | {"needs_you": 0, "open": 0} == {
        **dict.fromkeys(("needs_you", "open", "more_ended"), 0),
        "ended": [],
        "tokens": {},
    }
    assert [agent["name"] for agent in box.json("agents", "--state", "failed")] == ["shop/docs"]


def needs_of(**facts):
    agent = {"name": "lead", "state": "idle", "ready": True, **facts}
    return [(need.label, need.text) for need in needs_in(Snapshot([agent], [], [], [], [], 0, {}))]


@pytest.mark.parametrize(
    ("words", "question"),
    [
        ("All merged. Should I also tag v1.2?", "Should I also tag v1.2?"),
        ("Done. **Shall I push?** Let me know.", "**Shall I push?** Let me know."),
        ("Why did it fail? The lock was stale. I have mended it.", None),
        ("It now accepts /search?q=word as well.", None),
        ("All done.", None),
    ],
)
def test_last_words_need_the_person_if_they_end_with_a_question(words, question):
    assert needs_of(last_words=words) == ([("question", f"lead: {question}")] if question else [])


def test_an_agent_that_stays_starting_needs_the_person():
    starting = {"state": "starting", "ready": False, "note": "lead is starting"}
    assert needs_of(**starting, state_since=datetime.now(UTC).isoformat()) == []
    ((label, text),) = needs_of(**starting, state_since="2020-01-01T00:00:00.000Z")
    assert (label, "`ax focus lead`" in text) == ("dialog", True)


def test_a_dialog_is_answered_by_its_id_or_after_it_has_been_shown(box, tmux):
    alerts = box.root / "alerts"
    box.configure(f'[notify]\ncommand = "cat >> {alerts}"')
    api = Extra(box, "api", state="waiting", dialog=MIGRATION)
    until(lambda: alerts.exists() and alerts.read_text().endswith("\n"), "alert")
    assert json.loads(alerts.read_text())["dialog"] == MIGRATION

    refusal = box.refusal("approve", "api")
    assert ("│ alembic upgrade head" in refusal, f"`ax approve {MIGRATION['id']}`" in refusal) == (True, True)
    assert "no longer open" in box.refusal("approve", "dlg_ffffffffffff")
    with ThreadPoolExecutor() as pool:
        obeyed = pool.submit(api.obey)
        assert box.json("deny", MIGRATION["id"], "use", "staging")["approved"] is False
        assert obeyed.result() == f"deny {MIGRATION['id']} use staging"

    pane = tmux.open(["ax", "approve", "api"], box.root)
    until(lambda: "alembic upgrade head" in tmux.screen(pane) and "[y/N]" in tmux.screen(pane), "question")
    tmux.keys(pane, "y", "Enter")
    assert api.obey() == f"approve {MIGRATION['id']}"
    until(lambda: "You have approved" in tmux.screen(pane), "result")


def test_ask_gives_the_tokens_of_the_whole_turn(box):
    api = Extra(box, "api", state="busy")
    with box.start("ask", "api", "a task", "--json") as asking:
        request = until(lambda: box.call("pending"), "request")[0]["message_id"]
        api.get(request)
        api.reply(request, "finished")
        api.show(meter={"id": 1, "input": 30, "cached": 20, "output": 10})
        answer = json.loads(asking.communicate(timeout=60)[0])
    assert (answer["text"], answer["tokens"]) == ("finished", {"input": 30, "cached": 20, "output": 10})


@pytest.mark.parametrize(
    ("line", "said"),
    [('fallback = "lead"', "other agent"), ('fallback = "nobody"', "other agent"), ("tokens_per_day = 0", ">= 1")],
)
def test_a_wrong_fallback_or_budget_starts_nothing(box, line, said):
    (box.root / "ax.toml").write_text(f'team = "shop"\n[agents.lead]\nharness = "claude"\n{line}\n')
    refusal = box.refusal("up", "--yes")
    assert ("[agents.lead]" in refusal, said in refusal, box.json("agents")) == (True, True, [])
