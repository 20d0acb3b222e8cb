"""`ax inbox`, under Textual's pilot and in a real terminal."""

import asyncio
import time
from contextlib import asynccontextmanager

from agent_exchange._cli.console.app import Inbox
from agent_exchange._client import Client
from agent_exchange._system.home import Home
from tests.rig import stand_in
from tests.rig.mcp_client import McpClient
from tests.rig.terminal import until


class Person:
    def __init__(self, pilot):
        self.press = pilot.press
        self._app = pilot.app

    def screen(self):
        return "\n".join(strip.text for strip in self._app.screen._compositor.render_strips())

    async def sees(self, *texts, absent=()):
        deadline = time.monotonic() + 30
        while not all(text in self.screen() for text in texts) or any(text in self.screen() for text in absent):
            assert time.monotonic() < deadline, self.screen()
            await asyncio.sleep(0.05)


@asynccontextmanager
async def console(box):
    with Client(Home.at(box.state)) as client:
        async with Inbox(client, Client(client.home)).run_test(size=(120, 30)) as pilot:
            yield Person(pilot), client


def test_it_shows_mail_as_it_comes_asks_nothing_meanwhile_and_moves_none(box, web):
    async def look():
        async with console(box) as (person, client):
            await person.sees("web", "idle", "No mail yet")
            message = box.send("web", "[bold]as text[/bold] \x1b[2J")
            await person.sees("user → web", "[bold]as text[/bold] \\x1b[2J", "offered", "has not confirmed")
            await asyncio.sleep(0.5)
            calls, client.call = [], lambda *call, **fields: calls.append(call)
            await asyncio.sleep(1.5)
            assert (calls, box.events(message)) == ([], ["queued", "offered"])

    asyncio.run(look())


def test_the_person_writes_replies_holds_and_searches(box, web):
    async def act():
        async with console(box) as (person, _):
            question = web.send("user", "may I drop it?")
            await person.sees("● web → user", "may I drop it?")
            await person.press("r", "enter")
            await person.sees("the text is empty")
            await person.press(*"yes", "ctrl+j", *"do", "enter")
            await person.sees("acknowledged", absent=["●"])
            letter = web.wake()
            assert (letter["text"], letter["in_reply_to"]) == ("yes\ndo", question)

            await person.press("h")
            await person.sees("idle, hold")
            await person.press("w", *"quiz", "enter")
            await person.sees("! user → web", "1 stuck")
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
        box.ax("_claude_start", folder, stdin=b'{"session_id": "%s"}' % session)
        until(lambda state=state: box.info("api")["state"] == state, state)
    box.send("user", "not stuck")

    async def act():
        async with console(box) as (person, _):
            await person.sees("detached", "not stuck")
            await person.press("b", "s")
            await person.sees("may have taken the wake", absent=["detached", "not stuck"])
            await person.press("w")
            await person.sees("To web")
            await person.press("escape", "x")
            await person.sees("a retry repeats it")
            await person.press("r")
            await person.sees("Nothing matches")

    asyncio.run(act())
    assert web.wake()["message_id"] == message


def test_it_fits_a_real_terminal_of_80_by_24_and_outlives_the_broker(box, web, tmux):
    tmux.run("set-option", "default-size", "80x24")
    pane = tmux.open(["sh", "-c", "ax inbox; echo exit code $?; sleep 60"], box.root)
    until(lambda: "q quit" in tmux.screen(pane) and "No mail yet" in tmux.screen(pane), "console")
    assert [len(lines := tmux.screen(pane).splitlines()), len(lines[0])] == [24, 80]
    box.kill_broker()
    web.send("user", "after the restart")
    until(lambda: "after the restart" in tmux.screen(pane), "new mail")
    tmux.keys(pane, "q")
    until(lambda: "exit code 0" in tmux.screen(pane), "clean exit")
