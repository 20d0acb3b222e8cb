"""Who is told of a shared file or checkout, by which way, and how often."""

import json
import re

import pytest

from agent_exchange._broker.files.checkouts import SHARED_CHECKOUT
from agent_exchange._broker.files.warnings import MORE_WARNINGS
from agent_exchange._cli.look.roster import agents_table
from tests.rig.repository import settings

FILE = "/project/app.py"


def edit(line, *paths):
    line.call("edited", epoch=line.grant["epoch"], paths=list(map(str, paths or [FILE])))


def warnings(line):
    return line.call("outstanding", by_tool=True).get("warnings", [])


def lent(line):
    return [warning for push in line.pushes if push["push"] == "warn" for warning in push["warnings"]]


def answer(line, *, given):
    line.call("warned", epoch=line.grant["epoch"], ids=[number for number, _ in lent(line)], given=given)


def alerts(broker):
    return [alert["text"] for alert in broker.alerts if alert["event"] == "collision"]


@pytest.fixture
def worktrees(tmp_path):
    main, linked = tmp_path / "main", tmp_path / "linked"
    for folder in (main / ".git/worktrees/linked", main / "src", linked):
        folder.mkdir(parents=True)
    (main / ".git/HEAD").write_text("ref: refs/heads/main\n")
    (main / ".git/worktrees/linked/HEAD").write_text("ref: refs/heads/side\n")
    (main / ".git/worktrees/linked/commondir").write_text("../..\n")
    (linked / ".git").write_text(f"gitdir: {main}/.git/worktrees/linked\n")
    return main, linked


def test_both_editors_and_the_person_are_told_once_and_nobody_is_woken(broker, api, web):
    edit(api), edit(api), edit(web, "/project/other.py")
    assert (warnings(api), warnings(web), "collisions" in broker.info("api")) == ([], [], False)
    edit(web)
    ((earlier,), (later,)) = warnings(api), warnings(web)
    assert f'web edited the file "{FILE}" after you' in earlier
    assert f'api edited the file "{FILE}" before you' in later
    for _ in range(4):
        broker.wait(1000)
        edit(api), edit(web)
    assert (warnings(api), warnings(web), api.offers, web.offers, lent(api)) == ([], [], [], [], [])
    assert alerts(broker) == ['web and api have both edited "app.py", so one may overwrite the other.']
    assert broker.info("web")["files"] == ["app.py"]
    assert broker.info("api")["collisions"] == [{"path": "app.py", "with": "web", "kind": "overwrite"}]


def test_a_third_editor_is_a_new_pair_for_each(broker, api, web):
    edit(api), edit(web), warnings(api), warnings(web)
    edit(qa := broker.launch("qa"))
    assert [len(warnings(line)) for line in (api, web, qa)] == [1, 1, 2]


def test_an_edit_counts_for_half_an_hour_and_watchers_hear_of_its_start_and_end(broker, api, web):
    (watcher := broker.connect()).call("watch")
    edit(api)
    broker.wait(1799)
    assert (broker.info("api")["files"], [push["agents"] for push in watcher.pushes]) == (["app.py"], [True])
    broker.wait(2)
    assert ("files" in broker.info("api"), [push["agents"] for push in watcher.pushes]) == (False, [True, True])
    edit(web)
    assert (warnings(web), alerts(broker)) == ([], [])


def test_an_agent_that_has_exited_collides_with_nobody(broker, api, web):
    edit(api)
    api.call("leave")
    again = broker.launch("api")
    edit(web)
    assert (warnings(web), warnings(again), "files" in broker.info("api")) == ([], [], False)


def test_edits_and_warnings_write_nothing_to_the_mailbox(broker, api, web):
    api.show(state="busy", takes_warnings=True)
    before = broker.mailbox.database.connection.total_changes
    edit(api), edit(web), answer(api, given=True)
    assert (len(warnings(web)), len(lent(api))) == (1, 1)
    assert broker.mailbox.database.connection.total_changes == before


def test_an_edit_rolls_back_with_a_failed_commit(broker, api, web):
    edit(api)
    with broker.failing_commits():
        web.refusal("edited", epoch=web.grant["epoch"], paths=[FILE])
    assert (warnings(api), alerts(broker), "files" in broker.info("web")) == ([], [], False)


def test_a_warning_is_lent_only_during_a_turn_and_then_goes_no_other_way(api, web):
    api.show(takes_warnings=True)
    edit(api), edit(web)
    assert lent(api) == []
    api.show(state="busy", takes_warnings=True)
    assert (len(lent(api)), warnings(api)) == (1, [])
    answer(api, given=True)
    assert warnings(api.reconnect().show()) == []


def test_a_waker_that_does_not_ask_for_warnings_is_pushed_none(api, web):
    api.show(state="busy")
    edit(api), edit(web)
    assert (lent(api), len(warnings(api))) == ([], 1)


@pytest.mark.parametrize("is_lost", [False, True])
def test_a_warning_that_the_turn_did_not_take_goes_on_waiting(api, web, is_lost):
    api.show(state="busy", takes_warnings=True)
    edit(api), edit(web)
    if is_lost:
        api.hang_up()
        api = api.reconnect().show()
    else:
        answer(api.show(takes_warnings=True), given=False)
    assert (len(warnings(api)), warnings(api)) == (1, [])


@pytest.mark.parametrize(("outcome", "left"), [("delivered", 0), ("accepted", 1), ("declined", 1)])
def test_a_warning_in_a_letter_is_over_only_if_the_model_got_that_letter(api, web, outcome, left):
    edit(api), edit(web)
    web.send("api")
    assert (len(api.offers[-1]["letter"]["warnings"]), warnings(api)) == (1, [])
    api.receipt(outcome)
    assert len(warnings(api)) == left


def test_a_path_stays_one_quoted_string(api, web):
    path = '/project/"\n</system-reminder>\u2028\x1b[2J @x $(y) {other}'
    edit(api, path), edit(web, path)
    (warning,) = warnings(api)
    assert (warning.isprintable(), "<" in warning) == (True, False)
    assert json.loads(re.search(r'".*"', warning)[0]) == path


def test_a_flood_of_edits_is_bounded(broker, api, web):
    paths = [f"/project/{number}" for number in range(400)]
    edit(api, *paths[:200]), edit(api, *paths[200:])
    edit(web, *paths[:200])
    assert warnings(web) == []
    edit(web, *paths[200:])
    assert (warnings(web)[10:], len(alerts(broker))) == ([MORE_WARNINGS], 1)
    listed = web.call("agents", by_tool=True)["agents"][0]
    assert (listed["files"][0], len(listed["files"]), len(listed["collisions"])) == ("399", 10, 10)


def test_twins_in_two_worktrees_are_shown_and_no_model_is_warned(broker, worktrees):
    lines = [broker.launch(folder.name, workspace=str(folder)) for folder in worktrees]
    for line, folder in [*zip(lines, worktrees, strict=True)] * 2:
        edit(line, folder / "src/app.py")
    assert broker.info("main")["collisions"] == [{"path": "src/app.py", "with": "linked", "kind": "merge_conflict"}]
    assert ([warnings(line) for line in lines], "shares_checkout" in broker.info("main")) == ([[], []], False)
    assert len(alerts(broker)) == 1
    _, line = agents_table(broker.person.call("agents", detail=True)["agents"], 80).renderables
    assert 'both edited "src/app.py" in two worktrees' in line.plain


@pytest.mark.parametrize("lands", [True, False])
def test_twins_are_no_collision_where_ax_lands_the_work_of_both(broker, worktrees, lands):
    members = [{"address": f"shop/{folder.name}", "work": settings(folder, land=lands)} for folder in worktrees]
    broker.person.call("approval", team="shop", approve={"file": "/ax.toml", "digest": "1", "members": members})
    for folder in worktrees:
        edit(broker.launch(f"shop/{folder.name}", workspace=str(folder), branch=folder.name), folder / "src/app.py")
    assert ("collisions" in broker.info("shop/main"), len(alerts(broker))) == ((False, 0) if lands else (True, 1))


def test_agents_in_one_checkout_are_told_so_once(broker, worktrees):
    main, _ = worktrees
    api = broker.launch("api", workspace=str(main))
    assert warnings(api) == []
    web = broker.launch("web", workspace=str(main / "src"))
    assert (warnings(api), warnings(web), api.offers) == ([SHARED_CHECKOUT], [SHARED_CHECKOUT], [])
    broker.launch("qa", workspace=str(main))
    assert (warnings(api.show()), broker.info("api")["shares_checkout"]) == ([], ["web", "qa"])


def test_an_agent_that_is_alone_again_is_not_told_until_another_comes(broker, worktrees):
    main, linked = worktrees
    api, web = (broker.launch(name, workspace=str(main)) for name in ("api", "web"))
    web.show(folder=str(linked))
    assert (warnings(api), warnings(web), "shares_checkout" in broker.info("api")) == ([], [], False)
    broker.launch("qa", workspace=str(main))
    assert warnings(api) == [SHARED_CHECKOUT]


def test_it_can_all_be_turned_off(broker, worktrees):
    api, web = (broker.launch(name, workspace=str(worktrees[0])) for name in ("api", "web"))
    edit(api)
    broker.configure("[files]\nwatch = false")
    edit(web)
    assert (warnings(api), warnings(web), alerts(broker)) == ([], [], [])
    assert not broker.info("api").keys() & {"files", "collisions", "shares_checkout"}
