"""`ax inbox`, under Textual's pilot and in a real terminal."""

import asyncio
import os
import time
from contextlib import asynccontextmanager
from unittest import mock

import psutil

from agent_exchange._cli.console.app import Inbox
from agent_exchange._client import Client
from agent_exchange._system.home import Home
from tests.rig import stand_in
from tests.rig.crowd import MIGRATION, Extra
from tests.rig.mcp_client import McpClient
from tests.rig.terminal import until


class Person:
    def __init__(self, pilot):
        self.press = pilot.press
        self._app = pilot.app

    def screen(self):
        return "\n".join(strip.text for strip in self._app.screen._compositor.render_strips())

    def picture(self):
        return self._app.export_screenshot(title="ax inbox")

    async def sees(self, *texts, absent=()):
        deadline = time.monotonic() + 30
        while not all(text in self.screen() for text in texts) or any(text in self.screen() for text in absent):
            assert time.monotonic() < deadline, self.screen()
            await asyncio.sleep(0.05)

    async def choose(self, target):
        """Go to the list of agents, and down to this row."""
        while self._app.focused.id != "agents":
            await self.press("tab")
        await self.press("home")
        for _ in range(50):
            if self._app.screen.target == target:
                return await self.sees(f"threads of {target.removesuffix('/all')}")
            await self.press("down")
        raise AssertionError(self.screen())


@asynccontextmanager
async def console(box, size=(160, 30)):
    with Client(Home.at(box.state)) as client:
        async with Inbox(client, Client(client.home)).run_test(size=size, notifications=True) as pilot:
            yield Person(pilot), client


def test_it_shows_mail_as_it_comes_asks_nothing_meanwhile_and_moves_none(box, web):
    async def look():
        async with console(box) as (person, client):
            await person.sees("web", "idle", "no mail yet", "nothing needs you")
            message = box.send("web", "[bold]as text[/bold] \x1b[2J")
            await person.sees("user → web", "[bold]as text[/bold] \\x1b[2J", "offered", "has not confirmed")
            await asyncio.sleep(0.5)
            calls, client.call = [], lambda call: calls.append(call)
            await asyncio.sleep(1.5)
            assert (calls, box.events(message)) == ([], ["queued", "offered"])

    asyncio.run(look())


def test_the_person_writes_replies_holds_and_searches(box, web):
    async def act():
        async with console(box) as (person, _):
            question = web.send("user", "may I drop it?")
            await person.sees("●", "web → user  may I drop it?", "1 needs you")
            await person.press("r", "enter")
            await person.sees("the text is empty")
            await person.press(*"yes", "ctrl+j", *"do", "enter")
            await person.sees("acknowledged", absent=["●"])
            letter = web.wake()
            assert (letter["text"], letter["in_reply_to"]) == ("yes\ndo", question)

            await person.press("h")
            await person.sees("idle, hold")
            await person.press("w", *"quiz", "enter")
            await person.sees("! ", "stuck     a message for web")
            await person.press("slash", *"qui", "enter")
            await person.sees("on hold until", absent=["may I drop it?"])
            await person.press("escape", "h")
            await person.sees("may I drop it?", absent=["idle, hold"])

            note = web.send("user", "for your information")
            await person.sees("for your information")
            await person.press("home")
            await person.sees(note)
            await person.press("d")
            await person.sees(absent=["●"])

    asyncio.run(act())


def test_the_person_resolves_stuck_mail_and_rebinds(box, web):
    message = box.send("web", "then the crash")
    web.wake()
    web.close(kill=True)
    web = McpClient.ready(box, "web")
    stand_in.install(box)
    box.start("claude", "-name", "api", env=(route := {"AX_CLAUDE_WAKE": "channel"}))
    folder = stand_in.runs(box, 1)[0]["env"]["AX_LAUNCH"]
    McpClient(box.start("_bridge", folder, env=route)).request("tools/list")
    for session, state in ((b"one", "idle"), (b"two", "detached")):
        box.ax("_hook", folder, stdin=b'{"hook_event_name": "SessionStart", "session_id": "%s"}' % session)
        until(lambda state=state: box.info("api")["state"] == state, state)
    box.send("user", "not stuck")

    async def act():
        async with console(box) as (person, _):
            await person.sees("detached", "not stuck")
            await person.choose("api")
            await person.press("b", "escape", "s")
            await person.sees("may have taken the wake", absent=["detached", "user → user"])
            await person.press("w")
            await person.sees("Write to")
            await person.press("escape", "x")
            await person.sees("a retry repeats it")
            await person.press("r")
            await person.sees("nothing matches")

    asyncio.run(act())
    assert web.wake()["message_id"] == message


def test_it_fits_a_real_terminal_of_80_by_24_and_outlives_the_broker(box, web, tmux):
    tmux.run("set-option", "default-size", "80x24")
    pane = tmux.open(["sh", "-c", "ax inbox; echo exit code $?; sleep 60"], box.root)
    until(lambda: "q quit" in tmux.screen(pane) and "no mail yet" in tmux.screen(pane), "console")
    assert [len(lines := tmux.screen(pane).splitlines()), len(lines[0])] == [24, 80]
    box.kill_broker()
    web.send("user", "after the restart")
    until(lambda: "after the restart" in tmux.screen(pane), "new mail")
    tmux.keys(pane, "q")
    until(lambda: "exit code 0" in tmux.screen(pane), "clean exit")


def test_what_needs_the_person_is_in_sight_among_many_agents(box, more_boxes):
    team = [Extra(box, f"shop/agent{number:02}", role="Tests things") for number in range(12)]
    Extra(box, "zoo/blocked", state="waiting"), Extra(box, "zoo/limited", failure="rate_limit")
    team[1].get(team[0].send("agent01", "check the locking", expect_reply=True)["message_id"])
    box.ax("link", "devbox", "--via", (devbox := more_boxes()).as_command())
    devbox.ax("unlink", devbox.json("links")[0]["machine"])

    async def look():
        async with console(box, (80, 24)) as (person, _):
            await person.sees("3 need you", "dialog    zoo/blocked waits", "failed    zoo/limited", "devbox is away")
            await person.sees("waits for agent01 · Tests things", "for agent00: check the locking", "0 of 1 links up")
            assert person.screen().index("zoo\x20") < person.screen().index("shop\x20")
            await person.choose("shop/agent11")
            await person.sees("3 need you", "nothing matches", "shop/agent11 codex · Tests things")
            await person.press("question_mark")
            await person.sees("forward the thread's request", "stop the agent", "read in full")

    asyncio.run(look())


def test_the_person_approves_and_denies_only_the_dialog_that_is_shown(box):
    api = Extra(box, "api", state="waiting", dialog=MIGRATION | {"detail": "[b]make[/b]\nrm -r \x1b[2Jbuild"})

    async def answer(person, *keys):
        obeyed = asyncio.create_task(asyncio.to_thread(api.obey))
        await person.press(*keys)
        return await obeyed

    async def act():
        async with console(box, (80, 24)) as (person, _):
            await person.sees("dialog    api asks for Bash")
            with mock.patch("agent_exchange._cli.console.dialogs._READING_SECONDS", 600):
                await person.press(*"okay")
            await person.sees("│ [b]make[/b]", "│ rm -r \\x1b[2Jbuild", "yes, once")
            api.show("waiting", dialog=MIGRATION | {"id": "dlg_second"})
            await asyncio.sleep(0.6)
            await person.press("y")
            await person.sees("no longer open", "asks for Bash: alembic")
            assert await answer(person, "a", "n", *"later", "enter") == "deny dlg_second later"
            await person.sees("You have denied")
            await person.press("a")
            await person.sees("yes, once")
            await asyncio.sleep(0.6)
            assert await answer(person, "y") == "approve dlg_second"

    asyncio.run(act())


def test_the_person_steps_in_writes_to_a_team_forwards_cancels_and_interrupts(box):
    lead, api, web = (Extra(box, f"shop/{name}") for name in ("lead", "api", "web"))
    api.get(request := lead.send("api", "change the schema", expect_reply=True)["message_id"])

    async def act():
        async with console(box) as (person, _):
            await person.sees("change the schema")
            await person.press("r", *"hush", "enter")
            await person.sees("(3)")
            stepped = box.call("log", thread=request)
            assert [(one["recipient"], one["text"]) for one in stepped[1:]] == [
                ("shop/api", "hush"),
                ("shop/lead", "hush"),
            ]
            assert (stepped[0]["request"], {agent["policy"] for agent in box.json("agents")}) == ("open", {"accept"})

            await person.press("f", *"shop/web", "enter")
            await person.sees("shop/lead → shop/web")
            web.get(request)
            await person.press("c", "y")
            await person.sees("is being told to stop")

            await person.choose("shop/all")
            await person.press("w", *"hi", "enter")
            await person.sees("user → shop/lead  hi", "user → shop/api  hi", "user → shop/web  hi")
            await person.choose("shop/api")
            await person.press("i", *"stop")
            obeyed = asyncio.create_task(asyncio.to_thread(api.obey))
            await person.press("enter")
            await person.sees("turn has been ended")
            assert (await obeyed, box.call("log")[-1]["text"]) == ("interrupt", "stop")

    asyncio.run(act())


def test_the_person_stops_resumes_and_goes_to_an_agent(box, tmux):
    stand_in.install(box, becomes_ready=True)
    pane = tmux.open(["ax", "claude", "-name", "api"], box.root)
    until(lambda: box.info("api").get("ready"), "readiness")
    here = {"TMUX": tmux.run("display", "-p", "#{socket_path},#{pid},0").strip(), "TMUX_PANE": "%0"}

    async def act():
        async with console(box) as (person, _):
            await person.sees("idle")
            await person.choose("api")
            await person.press("g")
            await asyncio.to_thread(until, lambda: tmux.run("display", "-p", "#{pane_id}").strip() == pane, "focus")
            await person.press("S", "n", "S", "y")
            await person.sees("api: stopped", "1 offline")
            await person.press("R")
            await person.sees("api: ready", "1 idle")

    with mock.patch.dict(os.environ, box.env | here, clear=True):
        asyncio.run(act())
    assert len(stand_in.runs(box)) == 2


def test_a_reply_goes_to_the_thread_on_the_screen_after_retention_took_its_start(box, web):
    first = box.send("web", "the start")
    question = web.call("reply", message_id=first, text="what is left")["message_id"]
    web.send("user", "another thread")
    box.configure("[limits]\nretention_days = 0")
    until(lambda: not box.call("log", message_id=first), "retention")

    async def act():
        async with console(box) as (person, _):
            await person.sees("another thread", "what is left")
            await person.press("down")
            await person.sees(question)
            await person.press("r", *"this", "enter")
            await person.sees("user → web")

    asyncio.run(act())
    assert box.call("log")[-1]["in_reply_to"] == question


def test_a_message_fills_the_screen_as_markdown_in_which_nothing_is_live(box, web):
    text = "**bold** [click](http://127.0.0.1:9/x) <b>Vec<T> &#x202e; [@click=app.quit]go[/]"
    text += "\nnext \x1b]8;;u\x07\n```python\nimport os\n```"
    web.call("reply", message_id=web.send("user", "the one before"), text=text)

    async def read():
        async with console(box, (80, 24)) as (person, _):
            await person.sees("the one before")
            await person.press("enter")
            await person.sees(
                " bold [click](http://127.0.0.1:9/x) <b>Vec<T> &#x202e; [@click=app.quit]go[/]", absent=["```"]
            )
            await person.sees("\n next \\x1b]8;;u\\x07", absent=["agents"])
            segments = [one for strip in person._app.screen._compositor.render_strips() for one in strip if one.style]
            assert not any(one.style.link or "quit" in str(one.style.meta) for one in segments)
            colours = {one.text.strip(): one.style.color for one in segments}
            assert colours["import"] != colours["os"]
            await person.press("m")
            await person.sees("**bold**", "```python")
            await person.press("left")
            await person.sees("the one before", absent=["bold"])

    asyncio.run(read())


def test_long_names_never_hide_the_recipient(box):
    sender, recipient = f"{'t' * 48}/{'s' * 48}", f"{'u' * 48}/{'r' * 40}-the-end"
    Extra(box, recipient), Extra(box, sender).send(recipient, "hello")

    async def look():
        async with console(box, (80, 24)) as (person, _):
            await person.sees(f"→ …/{'r' * 40}-the-end")

    asyncio.run(look())


def test_fast_typing_after_r_lands_in_the_box_and_a_huge_thread_takes_little_memory(box, tmux):
    box.configure("[limits]\nsends_per_minute = 0\nthread_depth = 1000")
    lead, api = Extra(box, "lead"), Extra(box, "api")
    last = lead.send("api", "the start")["message_id"]
    for number in range(500):
        last = (lead if number % 2 else api).reply(last, "word " * 13_000)["message_id"]
    pane = tmux.open(["ax", "inbox"], box.root)
    until(lambda: "word word" in tmux.screen(pane), "the thread")
    tmux.keys(pane, "-l", "rhold on, quit\r")
    until(lambda: box.call("log", limit=1)[0]["text"] == "hold on, quit", "the message")
    until(lambda: "Step into" not in tmux.screen(pane), "end of the box")
    until(lambda: "hold on, quit" in tmux.screen(pane), "it in the thread")
    tmux.keys(pane, "Enter")
    until(lambda: "as typed" in tmux.screen(pane), "the newest message")
    tmux.keys(pane, "Left", "Left")
    until(lambda: "as typed" in tmux.screen(pane) and "word word" in tmux.screen(pane), "a whole message")
    assert psutil.Process(int(tmux.run("display", "-p", "-t", pane, "#{pane_pid}"))).memory_info().rss < 120 << 20


def test_the_demo_opens_the_console_on_its_team(box, tmux):
    pane = tmux.open(["sh", "-c", "ax demo --console; echo exit code $?; sleep 60"], box.root)
    until(lambda: "3 of 3" in (now := tmux.screen(pane)) and "Plans the work" in now, "console", 150)
    tmux.keys(pane, "-l", "ryes\r")
    until(lambda: "I am scripted" in tmux.screen(pane), "an answer")
    tmux.keys(pane, "q")
    until(lambda: "exit code 0" in tmux.screen(pane), "clean exit")
    assert "Traceback" not in tmux.screen(pane)
    assert not list((box.root / "tmp").glob("ax-demo-*"))
