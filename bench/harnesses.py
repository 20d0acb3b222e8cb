"""On the real harnesses: from a send to the model's request, and what AX adds to a launch."""

import json
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

from agent_exchange._harnesses.codex.app_server import AppServer
from agent_exchange._harnesses.grok.leader import Leader
from tests.rig.costs import bare_command
from tests.rig.terminal import until
from tests.rig.world import World

from .hcom import Hcom
from .measuring import COMPARED, SETUPS, UNLIMITED, Row, in_turns, median, ms, text, timed
from .transport import bridges

_WARM_UP = 3
_REST_SECONDS = 1.2  # two turns of this keep Claude Code under its limit of one post in 2 s


def _bare_claude(agent, folder):
    env = agent.world.ax_processes("_bridge")[0].environ()

    def wake(words):
        auth = {"type": "auth", "token": env["CLAUDE_CODE_MESSAGING_TOKEN"]}
        post = {"type": "user", "message": {"role": "user", "content": words}}
        with socket.socket(socket.AF_UNIX) as inbox:
            inbox.connect(env["CLAUDE_CODE_MESSAGING_SOCKET"])
            inbox.sendall(f"{json.dumps(auth)}\n{json.dumps(post)}\n".encode())

    return wake


def _bare_codex(agent, folder):
    server, thread = AppServer(folder / "codex.sock"), agent.conversation_id()
    _drain(server.receive)

    def wake(words):
        params = {
            "threadId": thread,
            "clientUserMessageId": words[:7],
            "input": [{"type": "text", "text": words[:140]}],
        }
        server.send({"id": words[:7], "method": "thread/queue/add", "params": params})

    return wake


def _bare_grok(agent, folder):
    leader, session = Leader(folder / "leader.sock"), agent.conversation_id()
    _drain(leader.receive)

    def wake(words):
        params = {"sessionId": session, "prompt": [{"type": "text", "text": words[:140]}], "_meta": {"verbatim": True}}
        leader.send({"id": words[:7], "method": "session/prompt", "params": params})

    return wake


def _bare_opencode(agent, folder):
    plugin = socket.socket(socket.AF_UNIX)
    plugin.connect(str(agent.world.root / "bare.sock"))
    return lambda words: plugin.sendall(words[:140].encode())


def _drain(receive):
    def forever():
        with suppress(OSError):
            while True:
                receive()

    threading.Thread(target=forever, daemon=True).start()


_BARE = {"claude": _bare_claude, "codex": _bare_codex, "grok": _bare_grok, "opencode": _bare_opencode}


def _time_to_request(agent, send, number):
    """To the model's first request, and to the first that holds the text."""
    turns, before, began = agent.brain.turns, len(agent.brain.turns), time.monotonic()
    send(text(number))
    time.sleep(0.25)  # polling for the turn would take the processor from it

    def with_text():
        return next((turn for turn in turns[before:] if text(number)[:30] in json.dumps(turn.raw)), None)

    has_text = until(with_text, "request with the text")
    agent.rest()
    return turns[before].at - began, has_text.at - began


def _wake_latency(run, label, harness, settings):
    """The bare wake goes to the very session that AX wakes. hcom launches its own, in another home."""
    with run.sandbox(World) as world, run.sandbox(World) as other:
        plugin = [Path(__file__).with_name("bare_wake.js").as_uri(), {"socket": str(world.root / "bare.sock")}]
        (world.home / ".config/opencode/tui.json").write_text(json.dumps({"plugin": [plugin]}))
        world.configure(UNLIMITED + settings)
        agent = world.launch(harness, "agent")
        agent.brain.is_thrifty = True
        bare = _BARE[harness](agent, *world.state.glob("launches/*"))
        (sender,) = bridges(world, ["sender"])

        hcom, peer = Hcom(other), other.expect(harness, "peer")
        hcom.launch(peer)

        def by_ax(number):
            seconds = _time_to_request(
                agent, lambda body: sender.post("send_message", target="agent", text=body), number
            )
            sender.next()
            return seconds

        found = in_turns(
            _WARM_UP + run.samples(40),
            _REST_SECONDS,
            ax=by_ax,
            bare=lambda number: _time_to_request(agent, bare, number + 1000),
            hcom=lambda number: _time_to_request(peer, lambda body: hcom.run("send", "-b", "--", body), number),
        )
    ax, native = (median(first for first, _ in found[who][_WARM_UP:]) for who in ("ax", "bare"))
    figure = f"{ms(ax)}; bare wake {ms(native)}: {(ax - native) * 1000:+.1f} ms"
    yield Row(f"{label}: send to the model's first request", figure, "+10 ms", ax <= native + 0.01)
    ax, peers = (median(with_text for _, with_text in found[who][_WARM_UP:]) for who in ("ax", "hcom"))
    figure = f"{ms(ax)}; hcom {ms(peers)}: {ax / peers:.2f}x"
    yield Row(f"{label}: send to the request that has the text", figure, "1x", ax <= peers)


def wakes(run):
    for setup in SETUPS:
        yield from _wake_latency(run, *setup)


def launches(run):
    """To a usable prompt."""
    for harness in COMPARED:
        with run.sandbox(World) as world:
            bridges(world, ["keeper"])

            def time_launch(agent, *command, world=world):
                def launch():
                    agent.pane = world.tmux.open(command, agent.workspace)
                    agent.dialect.settle(world.tmux, agent.pane)

                seconds = timed(launch)
                time.sleep(1)
                agent.type(agent.dialect.EXIT)
                until(agent.has_ended, "exit")
                return seconds

            agent = world.expect(harness, "agent")
            native, named = bare_command(harness), ["ax", harness, "-name", "agent", "--new"]
            found = in_turns(
                1 + run.samples(7),
                1,
                bare=lambda _, agent=agent, command=native: time_launch(agent, *command),
                ax=lambda _, agent=agent, command=named: time_launch(agent, *command),
            )
        bare, ax = (median(samples[1:]) for samples in found.values())
        yield Row(
            f"{harness}: launch", f"{ax:.2f} s; bare {bare:.2f} s: {ax - bare:+.2f} s", "+0.5 s", ax <= bare + 0.5
        )
