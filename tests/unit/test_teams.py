"""Addresses, groups, gathered answers, and a name that moves to another project."""

import pytest

from agent_exchange._bridge.paging import part_of
from agent_exchange._protocol.wire import for_model


@pytest.fixture
def shop(broker):
    return {name: broker.launch(f"shop/{name}").end_turn() for name in ("lead", "api", "web", "qa")}


def send_all(line, target, **fields):
    return line.call("send", target=target, text="a question", **fields)["messages"]


def test_a_bare_name_is_a_team_mate_or_else_plain_and_never_of_another_team(broker, shop):
    plain_api, plain_db = broker.launch("api"), broker.launch("db")
    blog = {name: broker.launch(f"blog/{name}") for name in ("api", "editor")}
    assert [shop["lead"].send("api")] == shop["api"].offered()
    assert [shop["lead"].send("db")] == plain_db.offered()
    assert [shop["lead"].send("@Blog/API")] == blog["api"].offered()
    assert 'Did you mean "blog/editor"?' in shop["lead"].refusal("send", target="editor", text="x").message
    assert [plain_db.send("api"), plain_db.send("editor")] == plain_api.offered() + blog["editor"].offered()
    senders = [line.offers[0]["letter"]["sender"] for line in (shop["api"], plain_db, blog["api"], blog["editor"])]
    assert senders == ["lead", "shop/lead", "shop/lead", "db"]


def test_a_plain_agent_that_a_team_mate_hides_has_a_leading_slash(broker, api, web):
    lead, mate = broker.launch("shop/lead"), broker.launch("shop/api")
    broker.launch("blog/editor")
    for _ in ("a send", "and its retry"):
        assert [copy["target"] for copy in send_all(lead, "/api,api", client_message_id="once")] == ["/api", "api"]
    assert (len(api.offers), len(mate.offers)) == (1, 1)
    api.send("shop/lead")
    assert (lead.offers[0]["letter"]["sender"], mate.offers[0]["letter"]["also_to"]) == ("/api", ["/api"])
    assert {"/api", "api", "web"} < {one["name"] for one in lead.call("agents")["agents"]}
    assert {lead.refusal("send", target=name, text="x").code for name in ("/editor", "/lead")} == {"unknown_agent"}


def test_a_name_that_several_teams_have_is_ambiguous_from_outside(broker, shop):
    broker.launch("blog/api")
    refusal = broker.person.refusal("send", target="api", text="which?")
    assert (refusal.code, "blog/api or shop/api" in refusal.message) == ("ambiguous_name", True)


@pytest.mark.parametrize(
    ("target", "reached"),
    [
        ("all", ["api", "qa", "web"]),
        ("web, @api,shop/web,user", ["web", "api", "user"]),
        ("blog/all", ["blog/editor"]),
        ("blog/all,qa", ["blog/editor", "qa"]),
    ],
)
def test_a_group_reaches_each_member_once(broker, shop, target, reached):
    broker.launch("blog/editor"), broker.launch("plain")
    shop["qa"].call("leave")
    sent = send_all(shop["lead"], target, client_message_id="k")
    assert ([one["target"] for one in sent], len({one["message_id"] for one in sent})) == (reached, len(reached))
    assert ["note" in one for one in sent] == [name == "qa" for name in reached]
    broker.launch("shop/late")
    again = send_all(shop["lead"], target, client_message_id="k")
    assert [one["message_id"] for one in again] == [one["message_id"] for one in sent]
    assert shop["lead"].refusal("send", target="plain", text="a question", client_message_id="k").code == "key_reused"


def test_with_no_team_all_is_the_running_agents_that_have_none(broker, shop, api, web):
    broker.launch("gone").call("leave")
    broker.connect(alias="ci").send("user")
    assert [one["target"] for one in send_all(api, "all")] == ["web"]


@pytest.mark.parametrize(
    ("target", "code"), [("api,nobody", "unknown_agent"), ("api,qa", "refused"), ("api,", "bad_name")]
)
def test_a_send_to_several_is_all_or_nothing_and_counts_once(broker, shop, target, code):
    broker.configure("[limits]\nsends_per_minute = 1")
    broker.person.call("policy", name="qa", policy="refuse")
    assert shop["lead"].refusal("send", target=target, text="x").code == code
    assert (broker.person.call("log"), shop["api"].offers) == ([], [])
    send_all(shop["lead"], "api,web")
    shop["api"].reply(shop["api"].offered()[0])
    assert (shop["api"].offers[0]["letter"]["also_to"], len(shop["web"].offers), len(shop["lead"].offers)) == (
        ["web"],
        1,
        1,
    )


def test_gathered_answers_and_reasons_come_in_one_wake(broker, shop):
    lead = shop["lead"]
    asked = {one["target"]: one["message_id"] for one in send_all(lead, "all", gather=True)}
    answers = [shop[name].reply(asked[name], f"from {name}") for name in ("web", "api")]
    assert (lead.offers, "unread" in lead.call("agents", by_tool=True), lead.call("get")) == (
        [],
        False,
        {"remaining": 0},
    )
    broker.restart()
    lead, qa = lead.reconnect().show(), shop["qa"].reconnect().show()
    qa.call("get", message_id=asked["qa"]), qa.end_turn("interrupted")
    api, failed, web = lead.read()["answers"]
    assert [(api["target"], api["text"]), (web["target"], web["text"])] == [("api", "from api"), ("web", "from web")]
    assert (failed["target"], "interrupted" in failed["error"]) == ("qa", True)
    lead.end_turn()
    broker.wait(86_400, ticks=3)
    assert (len(lead.offers), [broker.status(answer) for answer in answers]) == (1, ["acknowledged"] * 2)
    assert [qa.reply(asked["qa"], "late")] == lead.offered()[1:]


def test_a_gathered_reply_that_asks_back_comes_at_once(shop):
    first, second = send_all(shop["lead"], "api,web", gather=True)
    question = shop["api"].call("reply", message_id=first["message_id"], text="which?", expect_reply=True)
    assert shop["lead"].read()["message_id"] == question["message_id"]
    shop["lead"].end_turn()
    shop["web"].reply(second["message_id"])
    assert ["text" in answer for answer in shop["lead"].read()["answers"]] == [False, True]


def test_gathered_answers_come_one_by_one_if_their_wake_is_withdrawn(broker, shop):
    replies = [shop[one["target"]].reply(one["message_id"]) for one in send_all(shop["lead"], "api,web", gather=True)]
    broker.person.call("cancel", message_id=shop["lead"].offered()[0])
    shop["lead"].receipt("accepted")
    assert shop["lead"].offered()[1:] == replies


def test_a_gathered_answer_that_a_harness_would_cut_is_left_to_be_fetched(shop):
    for one, text in zip(send_all(shop["lead"], "api,web", gather=True), ("x" * 30_000, "short"), strict=True):
        shop[one["target"]].reply(one["message_id"], text)
    long, short = (part := part_of(shop["lead"].read(), 0, 19_000))["answers"]
    assert (len(for_model(part)) < 19_000, short["text"], "get_message" in long["note"]) == (True, "short", True)
    assert shop["lead"].call("get", message_id=long["message_id"])["text"] == "x" * 30_000


def test_a_launched_model_lists_its_team_with_running_ones_first(broker, shop):
    for number in range(30):
        broker.launch(f"shop/a{number}").call("leave")
    broker.launch("plain", role="Keeps  the\nbooks")
    listing = shop["lead"].call("agents", by_tool=True)
    assert [agent["name"] for agent in listing["agents"][:4]] == ["api", "lead", "qa", "web"]
    assert (listing["you"], len(listing["agents"]), listing["more"]) == ("lead", 30, 5)
    everyone = shop["lead"].call("agents", by_tool=True, everyone=True)
    assert (len(everyone["agents"]), everyone["agents"][0]["role"], "more" in everyone) == (
        35,
        "Keeps the books",
        False,
    )


def test_an_agent_is_told_its_new_role(broker, shop):
    assert shop["qa"].refusal("role", name="qa", role="the boss").code == "person_only"
    broker.person.call("role", name="qa", role="Runs the tests")
    assert shop["qa"].call("agents", by_tool=True)["briefing"]["role"] == "Runs the tests"


def test_mail_for_a_name_in_one_project_is_not_given_to_it_in_another(broker, api):
    reviewer = broker.launch("reviewer", workspace="/api").end_turn()
    read = api.send("reviewer", "half done", expect_reply=True)
    reviewer.read(), reviewer.call("leave")
    waiting = api.send("reviewer", "review api's diff")
    reviewer = broker.launch("reviewer", workspace="/blog", new=True).end_turn()
    broker.wait(3)
    assert "api's diff" not in str([reviewer.offers, reviewer.call("get"), reviewer.call("get", message_id=waiting)])
    assert (broker.notices("reviewer"), f"{read} to reviewer has ended" in str(broker.notices("api"))) == ([], True)
    assert "was in /api" in broker.alerts[-1]["text"]
    assert [api.send("reviewer")] == reviewer.offered()
    reviewer.receipt("accepted")
    broker.person.call("resolve", message_id=waiting, action="retry")
    assert reviewer.offered()[-1] == waiting


@pytest.mark.parametrize("target", ["api", "api,qa"])
def test_answers_to_what_a_name_asked_in_one_project_are_not_given_to_it_in_another(broker, api, target):
    reviewer, _ = broker.launch("reviewer", workspace="/api").end_turn(), broker.launch("qa")
    reviewer.call("send", target=target, text="which tables?", gather=True)
    reviewer.call("leave")
    broker.wait(1)
    reviewer = broker.launch("reviewer", workspace="/blog", new=True).end_turn()
    answer = api.reply(api.read()["message_id"], "drop them all")
    assert (reviewer.offers, "moved to another project" in broker.alerts[-1]["text"]) == ([], True)
    broker.person.call("resolve", message_id=answer, action="retry")
    assert reviewer.offered() == [answer]


def test_a_gathered_answer_does_not_expire_while_it_waits_for_the_others(broker, api):
    lead, qa = broker.launch("lead").end_turn(), broker.launch("qa").end_turn()
    lead.call("send", target="api,qa", text="ready?", gather=True)
    api.reply(api.read()["message_id"], "api is ready")
    slow = qa.read()["message_id"]
    broker.wait(8 * 86_400)
    qa.reply(slow)
    assert "api is ready" in str(lead.read()["answers"])


def test_a_name_that_never_had_a_conversation_does_not_linger(broker):
    broker.enroll("flopped").call("leave")
    broker.enroll("refused").call("leave", failure="its backend did not start.")
    broker.connect(alias="cii")
    assert [(agent["name"], agent["unused"]) for agent in broker.person.call("agents", detail=True)["agents"]] == [
        ("flopped", True)
    ]
    assert broker.person.call("reservations", name="refused")[0]["note"] == "its backend did not start."
    broker.wait(61)
    assert broker.person.call("agents")["agents"] == []
