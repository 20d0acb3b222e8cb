"""The facts of work on a branch cross a link with their answer."""


def test_with_no_work_table_the_facts_alone_are_added(devbox, wire, lead):
    coder = devbox.launch("coder", branch="ax/coder").end_turn()
    wire.settle()
    request = lead.send("coder@devbox", expect_reply=True)
    wire.settle()
    coder.read()
    answer = coder.reply(request)
    job, facts = devbox.person.call("nextjob", name="coder"), {"branch": "ax/coder", "files": ["a.py"], "dirty": True}
    assert (job["settings"], devbox.processes_started[-1][-3]) == (None, "_checker")
    devbox.person.call("checked", name="coder", job=job["id"], facts=facts, is_sound=True)
    wire.settle()
    letter = lead.read()
    assert (letter["message_id"], letter["work"]) == (answer, facts)
