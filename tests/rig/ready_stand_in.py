"""Run by the stand-in for Claude Code: it opens a conversation and its bridge, and so becomes ready."""

import json
import os
import subprocess
import sys
import uuid


def become_ready():
    def value_of(*flags):
        return next((word.partition("=")[2] for word in sys.argv if word.partition("=")[0] in flags), None)

    server = json.loads(value_of("--mcp-config"))["mcpServers"]["ax"]
    command = [server["command"], *server["args"]]
    conversation = value_of("--resume", "--session-id") or str(uuid.uuid4())
    event = {"hook_event_name": "SessionStart", "session_id": conversation, "cwd": os.getcwd()}
    subprocess.run([*command[:-2], "_hook", command[-1]], input=json.dumps(event).encode(), stdout=subprocess.DEVNULL)
    env = os.environ | {"AX_CLAUDE_WAKE": "channel"}
    bridge = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    bridge.stdin.write(b'{"id": 1, "method": "tools/list"}\n')
    bridge.stdin.flush()
    return bridge


if "--fail" in sys.argv:
    raise SystemExit("error: unknown option --fail")
if "--dialog" in sys.argv:
    print("Do you trust this folder?", flush=True)
else:
    bridge = become_ready()
