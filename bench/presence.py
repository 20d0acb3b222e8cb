"""What an idle fleet costs its hub, by a real server's own counters.

The gateways' carriers share this process, and have no brokers. Each follows the next two machines, as a broker has it
do while mail for them is unfinished.
"""

import json
import threading
import time
from contextlib import ExitStack, closing, suppress
from urllib.request import urlopen

import psutil

from agent_exchange._gateway.claims import ClaimFile
from agent_exchange._gateway.hub import HubCarrier
from agent_exchange._gateway.hub_file import read_hub_file
from agent_exchange._gateway.hub_folder import HubFolder
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.links import EVERY_MACHINE, HEARTBEAT_SECONDS, Word
from agent_exchange._system.home import Home
from tests.rig.hub import Hub
from tests.rig.sandbox import free_port
from tests.rig.terminal import until

from .footprint import cpu_seconds, megabytes
from .measuring import KIB, Row

_SIZES = 20, 200
_FOLLOWED = 2
_PERIOD_SECONDS = 5 * HEARTBEAT_SECONDS  # a whole number of heartbeats, and of requests for mail


def presence(run):
    rates = []
    for size in _SIZES:
        with run.sandbox() as box:
            rate, load, memory = _idle(box, size)
        rates.append(rate)
        figure = f"{rate:.2f} messages/s for each; the server {load:.2%} of a core, {memory:.0f} MB"
        yield Row(f"{size} idle machines on one hub", figure)
    yield Row(
        "the same, the larger fleet's messages", f"{rates[1] / rates[0]:.2f}x", "1.5x", rates[1] <= 1.5 * rates[0]
    )


def _idle(box, size):
    port = free_port()
    hub = Hub(box, change=lambda configuration: f'{configuration}http: "127.0.0.1:{port}"\n')
    hub.kill()
    files = [HubFolder(hub.folder).add(f"m{number}") for number in range(size)]
    hub.start()
    server, heard, done = psutil.Process(hub.servers[0].pid), set(), threading.Event()

    def counters():
        with urlopen(f"http://127.0.0.1:{port}/varz") as answer:
            facts = json.load(answer)
        assert facts["connections"] == size
        return facts["in_msgs"] + facts["out_msgs"], cpu_seconds(server)

    with ExitStack() as stack:
        carriers = [stack.enter_context(closing(_join(box, file, heard, done))) for file in files]
        stack.callback(done.set)
        for number, carrier in enumerate(carriers):
            for step in range(1, _FOLLOWED + 1):
                carrier.send(f"m{(number + step) % size}", Word.FOLLOW)
        until(lambda: len(heard) == size * _FOLLOWED, "the rosters")
        before = counters()
        time.sleep(_PERIOD_SECONDS)
        messages, seconds = (late - early for early, late in zip(before, counters(), strict=True))
        return messages / size / _PERIOD_SECONDS, seconds / _PERIOD_SECONDS, megabytes(server)


def _join(box, file, heard, done):
    def listen():
        with suppress(AxError):
            while not done.is_set():
                heard.update((file, one.machine) for one in carrier.receive() if one.packet.startswith("{"))

    carrier = HubCarrier(read_hub_file(file), ClaimFile(Home.at(box.state), file.stem))
    carrier.send(EVERY_MACHINE, json.dumps({"members": KIB}))
    threading.Thread(target=listen, daemon=True).start()
    return carrier
