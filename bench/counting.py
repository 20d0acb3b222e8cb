"""What one message costs the broker, in counts that no load on the machine can change.

It runs on the rig of whichever release is on PYTHONPATH. With `-v` it lists what it has counted.
"""

import json
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.rig.exchange import Broker

MESSAGES = 50


def counted(method, calls, statements, connection):
    def note_call(frame, event, _):
        if event == "call":
            calls.append(f"{Path(frame.f_code.co_filename).stem}.{frame.f_code.co_qualname}")

    def run(*arguments):
        connection.set_trace_callback(statements.append)
        sys.setprofile(note_call)
        try:
            return method(*arguments)
        finally:
            sys.setprofile(None)
            connection.set_trace_callback(None)

    return run


def pass_one(sender, recipient, number):
    message = sender.send("web", f"task {number}", by_tool=True)
    recipient.receipt("accepted")
    assert recipient.call("get", message_id=message, by_tool=True)["text"] == f"task {number}"
    assert recipient.call("ack", message_id=message, by_tool=True)["status"] == "acknowledged"


def count(folder):
    broker, calls, statements = Broker(folder), [], []
    api, web = broker.launch("api"), broker.launch("web")
    pass_one(api, web, "that fills the caches")
    for name in ("receive", "commit"):
        method = getattr(broker.exchange, name)
        setattr(broker.exchange, name, counted(method, calls, statements, broker.mailbox.database.connection))
    for number in range(MESSAGES):
        pass_one(api, web, number)
    shapes = (re.sub(r"(?<=SELECT ).*? FROM |'[^']*'|[\d.]+", "", text)[:100] for text in statements)
    return {"SQL statements": Counter(shapes), "Python calls": Counter(calls)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        counts = count(temporary)
    for found in counts.values() if "-v" in sys.argv else ():
        print(*(f"{times / MESSAGES:5.1f} {what}" for what, times in found.most_common()), sep="\n")
    print(json.dumps({what: found.total() / MESSAGES for what, found in counts.items()}))
