"""Calls to a harness's backend."""

import threading
from queue import SimpleQueue
from types import SimpleNamespace

from agent_exchange.adapter.rpc import Rpc


def test_a_second_answer_to_one_call_is_not_taken_for_that_of_the_next():
    incoming, events = SimpleQueue(), SimpleQueue()

    def answer_twice(request):
        for _ in range(2):
            incoming.put({"id": request["id"], "result": request["method"]})
        incoming.put({"method": "done"})

    def listen(receive, handle):
        def pump():
            while True:
                handle(receive())

        threading.Thread(target=pump, daemon=True).start()

    rpc = Rpc(SimpleNamespace(listen=listen), answer_twice, incoming.get, events.put)
    assert rpc.call("first") == "first"
    while "method" not in events.get(timeout=10):  # so that the second answer has been read
        pass
    assert rpc.call("second") == "second"
