"""The scripted agents of `ax demo`. Each is a harness that speaks the Agent Client Protocol, with no model behind it.

It runs as a file of its own, on the standard library alone. Its argument is a folder that all of them share.
"""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

FEATURE = "The shop needs tax, a discount and shipping."
# Each task's function, with its example and what it returns.
TASKS = {
    "Add tax of 20%": ("tax", 120, "price * 120 // 100"),
    "Add a discount of 10%": ("discount", 90, "price * 90 // 100"),
    "Add shipping of 5": ("shipping", 105, "price + 5"),
}
_MISTAKE = "price * 20 // 100"
_MODULE = 'def {name}(price):\n    """\n    >>> {name}(100)\n    {expected}\n    """\n    return {value}\n'
_CHANGES = Path("CHANGES.md")
_ID = r"msg_[0-9a-f]+"
_WAIT_SECONDS = 60


class Agent:
    def __init__(self, server: dict[str, Any], shared: Path) -> None:
        command = [server["command"], *server["args"]]
        self._bridge = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._shared = shared
        self._request = ""  # the id of the one that it is at work on
        self._ask_bridge("initialize", protocolVersion="2025-11-25")
        self._ask_bridge("tools/list")

    def _ask_bridge(self, method: str, **params: object) -> Any:
        assert self._bridge.stdin and self._bridge.stdout
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(request), file=self._bridge.stdin, flush=True)
        return json.loads(self._bridge.stdout.readline())["result"]

    def _call(self, tool: str, **arguments: object) -> Any:
        return json.loads(self._ask_bridge("tools/call", name=tool, arguments=arguments)["content"][0]["text"])

    def _finish(self, text: str, outcome: str = "done") -> None:
        self._call("reply", message_id=self._request, text=text, outcome=outcome)

    def wake(self, prompt: str) -> None:
        for message_id in re.findall(rf"AX message ({_ID}) \(wake \d+\)(?! says)", prompt):
            letter = self._call("get_message", message_id=message_id)
            if "answers" in letter:
                self._report(letter["answers"])
            elif "work" in letter:
                self._mend(letter["work"])
            elif letter["sender"] != "ax":
                self._request = message_id
                self._begin(letter["text"])

    def _begin(self, task: str) -> None:
        if task == FEATURE:
            for part in TASKS:
                self._call("send_message", target="coder", text=part, gather=True)
        elif task in TASKS:
            self._write(task)
        else:
            self._finish("I am scripted, but your message woke me.")

    def _write(self, task: str) -> None:
        """One of them makes a mistake, and the other two add a line at the same place."""
        name, expected, value = TASKS[task]
        Path(f"{name}.py").write_text(
            _MODULE.format(name=name, expected=expected, value=_MISTAKE if name == "tax" else value)
        )
        if name != "tax":
            _CHANGES.write_text(f"{_CHANGES.read_text()}- {task}\n")
        # None lands before all have their branches, or the last would start from the others' work.
        (self._shared / name).touch()
        deadline = time.monotonic() + _WAIT_SECONDS
        while len(os.listdir(self._shared)) < len(TASKS) and time.monotonic() < deadline:
            time.sleep(0.02)
        self._finish(task)

    def _mend(self, work: dict[str, Any]) -> None:
        if work.get("conflicts"):
            _CHANGES.write_text(re.sub(r"(?m)^[<=>]{7}.*\n", "", _CHANGES.read_text()))
            self._finish("Keep both lines of the changes")
        else:
            (module := Path("tax.py")).write_text(module.read_text().replace(_MISTAKE, TASKS["Add tax of 20%"][2]))
            self._finish("Add the tax to the price")

    def _report(self, answers: list[dict[str, Any]]) -> None:
        landed = sum(answer.get("work", {}).get("landed", False) for answer in answers)
        self._finish(f"{landed} of {len(TASKS)} are on main.", "done" if landed == len(TASKS) else "failed")


def serve(shared: Path) -> None:
    for request in map(json.loads, sys.stdin):
        result: dict[str, object] = {"protocolVersion": 1}
        if request["method"] == "session/new":
            agent, result = Agent(request["params"]["mcpServers"][0], shared), {"sessionId": os.urandom(8).hex()}
        elif request["method"] == "session/prompt":
            agent.wake(request["params"]["prompt"][0]["text"])
            result = {"stopReason": "end_turn"}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
