"""A real team from `ax.toml` while its person looks away: a trust dialog, a fallback and a budget."""

import pytest

from tests.rig.cast import answer
from tests.rig.terminal import until

from .test_teams import bring_up

pytestmark = pytest.mark.live


def test_a_fallback_finishes_the_work_and_a_budget_stops_further_wakes(world):
    main, spare = world.expect("codex", "shop/main"), world.expect("claude", "shop/spare")
    world.make_repository(main.workspace)
    (world.root / "ax.toml").write_text(
        f'team = "shop"\n[agents.main]\nharness = "codex"\ncwd = "{main.workspace}"\nfallback = "spare"\n'
        f'[agents.spare]\nharness = "claude"\ncwd = "{spare.workspace}"\ntokens_per_day = 1\n'
    )
    bring_up(world, {"main": main, "spare": spare})

    def begin(letter):
        main.brain.on_turn = lambda turn: setattr(main.brain, "failing", 402) or ()
        return [answer(letter["message_id"], "half of it is written", "working")]

    main.brain.habit = begin
    done = world.run("ask", "main", "add the export", "--timeout", "60")
    assert (done.returncode, done.stdout) == (0, "shop/spare read: add the export\n"), done
    assert "shop/spare has answered in place of shop/main" in done.stderr
    handover = spare.brain.letters[0]["taken_over_from"]
    assert (handover["progress"], handover["branch"]) == ("half of it is written", "main")

    until(lambda: not spare.info()["ready"] and spare.info()["state"] == "waiting", "end of the budget")
    requests = len(spare.brain.turns)
    assert "tokens_per_day" in world.refusal("ask", "spare", "and the import", "--timeout", "3", code=3)
    assert len(spare.brain.turns) == requests
    status = world.json("status")
    assert {(need["kind"], need["agent"]) for need in status["needs_you"]} == {
        ("failed", "shop/main"),
        ("blocked", "shop/spare"),
    }
    assert [(one["ending"], one["target"]) for one in status["ended"]] == [("done", "shop/spare")]
    spare.tell()  # the person's own typing goes on
    until(lambda: len(spare.brain.turns) > requests, "the person's turn")


def test_status_shows_a_member_that_up_has_left_at_a_trust_dialog(world):
    (world.root / "strange").mkdir()
    (world.root / "ax.toml").write_text('team = "shop"\n[agents.new]\nharness = "claude"\ncwd = "strange"\n')
    assert "seems to wait at a dialog" in world.run("up", "--yes", "--detached").stdout
    assert [(need["kind"], need["agent"]) for need in world.json("status")["needs_you"]] == [("dialog", "shop/new")]
