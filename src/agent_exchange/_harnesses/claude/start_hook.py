"""Claude Code's SessionStart hook: say which conversation is on screen, and tell the model who it is."""

import json
import socket
import sys
from contextlib import suppress

from agent_exchange.adapter import Launch

from .framing import PREFIX
from .session import BELL_SOCKET, BOUND_FILE, FOLDER_FILE, SHOWN_FILE
from .title import title_at_start


def run(launch: Launch) -> int:
    event = json.load(sys.stdin.buffer)
    conversation = event["session_id"]
    bound = launch.read(BOUND_FILE)
    title = title_at_start(launch, event.get("session_title"))
    if event.get("source") != "compact":  # by then its shell may have wandered into a subfolder
        launch.write(FOLDER_FILE, event.get("cwd"))
    launch.write(SHOWN_FILE, conversation)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as bell, suppress(OSError):  # a later bridge reads the file
        bell.sendto(b"!", socket.MSG_DONTWAIT, str(launch.socket(BELL_SOCKET)))
    # The server's instructions miss the first request of a session that a wake opens.
    context = (
        f'In AX you are "{launch.name}". Reach other agents with the {PREFIX} tools. '
        "Once you have sent, end your turn: a reply wakes you. Subagents cannot use AX."
    )
    context += f" Your role: {json.dumps(launch.role, ensure_ascii=False)}." if launch.role else ""
    start = {"hookEventName": "SessionStart", "additionalContext": context}
    output: dict[str, object] = {"hookSpecificOutput": start}
    if bound not in (None, conversation) and not launch.name_follows_screen():
        output["systemMessage"] = (
            f"AX: the name {launch.name} stays with its own conversation, and its mail waits. "
            f"To move it here, run `ax rebind {launch.name}`."
        )
    elif title:
        start["sessionTitle"] = title
    print(json.dumps(output))
    return 0
