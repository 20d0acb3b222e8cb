"""From one agent to another, with no harness: latency, throughput, and both again with a long history."""

import json
import os
import selectors
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice

from agent_exchange._client import Connection
from agent_exchange._protocol.operations import Hello, Lease, Report
from agent_exchange._system.home import Home
from agent_exchange._system.process import Process
from agent_exchange._system.release import VERSION
from tests.rig.crowd import busy_shop
from tests.rig.terminal import until

from .hcom import Hcom
from .measuring import Row, in_turns, median, ms, p99, text, timed
from .relay import Relay, open_log

CROWD = [f"ag{chr(97 + number // 26)}{chr(97 + number % 26)}" for number in range(32)]  # hcom takes no digits


class Bridge:
    """An MCP client with no thread of its own, so that it adds little to what is measured."""

    def __init__(self, box, name):
        self.name = self.address = name
        self.process = box.start("attach", "-name", name, "--wake", "channel", bufsize=0)
        self._unread = b""
        self._write("tools/list", {})

    def _write(self, method, params):
        line = json.dumps({"id": 1, "method": method, "params": params}).encode() + b"\n"
        began = time.monotonic()
        self.process.stdin.write(line)
        return began

    def post(self, tool, **arguments):
        """Returns when the call went into the bridge."""
        return self._write("tools/call", {"name": tool, "arguments": arguments})

    def read(self):
        """What has arrived: wakes as letters, and results as their JSON."""
        data = os.read(self.process.stdout.fileno(), 1 << 16)
        self.read_at = time.monotonic()
        *lines, self._unread = (self._unread + data).split(b"\n")
        assert not any(b'"isError"' in line for line in lines), lines
        frames = map(json.loads, lines)
        return [json.loads(f["params"]["content"]) if "params" in f else f["result"] for f in frames]

    def next(self):
        while not (frames := self.read()):
            pass
        (frame,) = frames
        return frame


def bridges(box, names):
    started = [Bridge(box, name) for name in names]
    for bridge in started:
        bridge.next()
    until(lambda: all(box.info(name)["ready"] for name in names), "readiness")
    return started


def time_one(send, receiver, number):
    began, finish = send(text(number))
    letter = receiver.next()
    elapsed = receiver.read_at - began
    assert letter["text"] == text(number)
    finish()
    receiver.post("ack_message", message_id=letter["message_id"])
    receiver.next()
    return elapsed


def by_tool(sender, receiver):
    def send(body):
        return sender.post("send_message", target=receiver.address, text=body), sender.next

    return lambda number: time_one(send, receiver, number)


def by_command(box, receiver):
    def send(body):
        return time.monotonic(), box.start("send", receiver.name, body).communicate

    return lambda number: time_one(send, receiver, number)


def latency(run):
    with run.sandbox() as box, closing(Relay(box.root / "relay.db")) as relay:
        commit_one = open_log(box.root / "bare.db")
        sender, receiver = bridges(box, ["aaaa", "bbbb"])
        hcom = Hcom(box)
        assert all(hcom.run("start", "--as", name) for name in ("aaaa", "bbbb"))
        found = in_turns(
            run.samples(1000),
            0.1,
            ax=by_tool(sender, receiver),
            hcom=lambda number: hcom.time_one("aaaa", "bbbb", text(number)),
            commit=lambda number: timed(lambda: commit_one(text(number))),
            relay=lambda number: relay.time_one(text(number)),
        )
        commands = in_turns(run.samples(100), 0.1, ax=by_command(box, receiver))["ax"]
    ax, peer, commit, floor = map(median, found.values())
    yield Row("send to wake, median", f"{ms(ax)}; hcom {ms(peer)}: {ax / peer:.2f}x", "0.25x", ax <= peer / 4)
    yield Row("the same, p99", ms(p99(found["ax"])), "below hcom's median", p99(found["ax"]) < peer)
    yield Row("the same, in durable commits", f"{ax / commit:.1f}, of {ms(commit)} each")
    yield Row("the same, for a bare relay with one commit", f"{ms(floor)}: {floor / peer:.2f}x hcom")
    yield Row("the same, by the command `ax send`", f"{ms(median(commands))}: {median(commands) / peer:.1f}x hcom")


def exchange_in_a_ring(ring, each):
    """Every agent sends to the next, one call at a time, and acknowledges what it gets. Returns the seconds."""
    selector = selectors.DefaultSelector()
    sent, unacknowledged = [0] * len(ring), each * len(ring)

    def send(index):
        sent[index] += 1
        ring[index].post("send_message", target=ring[index - 1].address, text=text(sent[index]))

    began = time.monotonic()
    for index, bridge in enumerate(ring):
        selector.register(bridge.process.stdout, selectors.EVENT_READ, index)
        send(index)
    calls = len(ring)
    while unacknowledged or calls:
        for key, _ in selector.select():
            for frame in ring[index := key.data].read():
                if "sender" in frame:
                    ring[index].post("ack_message", message_id=frame["message_id"])
                    calls += 1
                    continue
                calls -= 1
                if "acknowledged" in frame["content"][0]["text"]:
                    unacknowledged -= 1
                elif sent[index] < each:
                    send(index)
                    calls += 1
    return time.monotonic() - began


def ring_rate(ring, each):
    return each * len(ring) / exchange_in_a_ring(ring, each)


def hcom_rate(hcom, names, each, *, listening):
    """Messages a second, to listeners that stay, or else only into its database. A send that fails is tried again."""
    listeners = [hcom.follow(name) for name in names if listening]

    def listen(listener):
        heard = [json.loads(line)["data"]["text"][:7] for line in islice(listener.stdout, each)]
        assert heard == [text(number)[:7] for number in range(each)], heard

    def send(index):
        for number in range(each):
            words = ("send", f"@{names[index - 1]}", "--name", names[index], "--quiet", "--", text(number))
            assert any(hcom.run(*words) for _ in range(5))

    with ThreadPoolExecutor(2 * len(names)) as pool:
        time.sleep(2)  # until they listen
        began = time.monotonic()
        try:
            work = [*map(partial(pool.submit, listen), listeners), *map(partial(pool.submit, send), range(len(names)))]
            for one in work:
                one.result(300)
            return each * len(names) / (time.monotonic() - began)
        finally:
            for listener in listeners:
                listener.kill()
                listener.wait()


def throughput(run):
    def by_ax(_):
        with run.sandbox() as box:
            return ring_rate(bridges(box, CROWD), run.samples(300))

    def by_hcom(_, listening):
        with run.sandbox() as box:
            hcom = Hcom(box)
            assert all(hcom.run("start", "--as", name) for name in CROWD)
            return hcom_rate(hcom, CROWD, run.samples(30), listening=listening)

    found = in_turns(3, 1, ax=by_ax, hcom=partial(by_hcom, listening=True), alone=partial(by_hcom, listening=False))
    ax, peer, ceiling = map(median, found.values())
    figure = f"{ax:,.0f} messages/s; hcom {peer:,.0f}: {ax / peer:.1f}x"
    yield Row(f"{len(CROWD)} agents at once, to the acknowledgment", figure, "8x", ax >= 8 * peer)
    yield Row("the same, beside hcom's sends with nobody listening", f"hcom {ceiling:,.0f}: {ax / ceiling:.1f}x")


def fill(box, count):
    """Copies of one real message that went all the way, with its text, events and search entry."""
    sender, receiver = bridges(box, ["past", "gone"])
    by_tool(sender, receiver)(0)
    for bridge in (sender, receiver):
        bridge.process.communicate()
    box.ax("broker", "stop")
    own = dict.fromkeys(("seq", "message"), "n") | {"sent_at": f"sent_at - ({count} - n) / 1.0"}
    own |= dict.fromkeys(("id", "retry_key", "thread"), "printf('msg_%021x', n)") | {
        "text": "n || substr(text, 8, 200)"
    }
    numbers = f"WITH RECURSIVE numbers (n) AS (VALUES (2) UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})"
    for table in ("messages", "texts", "deliveries", "events"):  # a release may have only one of the last two
        if columns := [own.get(row[1], row[1]) for row in box.sql(f"PRAGMA table_info({table})")]:
            box.sql(f"{numbers} INSERT INTO {table} SELECT {', '.join(columns)} FROM numbers, (SELECT * FROM {table})")
    box.sql(f"INSERT INTO search (search) VALUES ('rebuild'); UPDATE search_progress SET seq = {count}")


def connect_crowd(box, stack, count):
    """Ready agents that hold a lease as a waker does, but cost no process each."""
    for number in range(count):
        token = os.urandom(8).hex()
        launch = {"launch": token, "token": token, "process": Process.of(os.getpid())}
        box.call("enroll", name=f"idle{number}", harness="attach", workspace="/", **launch)
        connection = stack.enter_context(Connection(Home.at(box.state)))
        connection.call(Hello(VERSION, token=token))
        view = {"conversation": "attach", "tools": True}
        connection.write(Report(connection.call(Lease())["epoch"], view, launch["process"]))


def status(run):
    """Every stored message is a request that was answered, one each second, so a third ended in the last day."""
    with run.sandbox() as box:
        fill(box, count := 250_000)
        box.sql(
            "INSERT INTO requests (seq, asker, answerer, standing, awaited, stage_since, promises, gathered, ended_at)"
            " SELECT seq, sender, recipient, 'answered', 0, 0, 0, 0, sent_at FROM messages JOIN deliveries USING (seq)"
            " WHERE seq NOT IN (SELECT seq FROM requests)"
        )
        busy_shop(box, testers=9)
        for form in ((), ("--json",)):
            commands = {
                name: lambda _, words=(name, *form): timed(lambda: box.ax(*words)) for name in ("status", "agents")
            }
            screen, table = map(median, in_turns(run.samples(41), 0, **commands).values())
            figure = f"{ms(screen)}; `ax agents` {ms(table)}: {screen / table:.2f}x"
            yield Row(f"{count:,} stored: `{' '.join(('ax status', *form))}`", figure, "1.25x", screen <= 1.25 * table)


def scale(run):
    with run.sandbox() as empty, run.sandbox() as full, ExitStack() as stack:
        fill(empty, 50)
        fill(full, count := run.samples(1_000_000))

        def compare(samples, pause, sample):
            found = in_turns(samples, pause, empty=sample(empty), full=sample(full))
            before, after = median(found["empty"]), median(found["full"])
            return f"{ms(after)}; without {ms(before)}: {after / before:.2f}x", "1.25x", after <= 1.25 * before

        def command(*words, restart=False):
            def sample(box):
                if restart:
                    box.ax("broker", "stop")
                    until(lambda: not box.ax_processes("_broker"), "exit of the broker")
                return timed(lambda: box.ax(*words))

            return compare(run.samples(21), 0, lambda box: lambda number: sample(box))

        stored = f"{count:,} stored"
        yield Row(f"{stored}: broker start", *command("agents", "--json", restart=True))
        yield Row(f"{stored}: `ax agents`", *command("agents", "--json"))
        yield Row(f"{stored}: `ax log`", *command("log", "--json"))
        yield Row(f"{stored}: `ax log` with a search", *command("log", "--json", "fox"))
        connect_crowd(full, stack, 198)
        pairs = {box: by_tool(*bridges(box, ["aaaa", "bbbb"])) for box in (empty, full)}
        assert sum(agent["ready"] for agent in full.json("agents")) == 200
        yield Row(f"{stored}, 200 agents: send to wake", *compare(run.samples(300), 0.1, pairs.get))
