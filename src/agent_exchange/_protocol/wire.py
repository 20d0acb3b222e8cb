"""The broker's wire: one JSON object a line.

A client sends `{"op": ...}` (see `operations`), and gets `{"ok": result}` or `{"error": code, "message": ...}`, in
order. A waker or a watcher also gets `pushes`. Processes of two versions do not talk: only `about`, `stop` and the
refusal of a `hello` are the same in every version.
"""

import json

MAX_MESSAGE_BYTES = 1 << 20
# What is piped into a command may be longer than a message, and is then read in parts.
MAX_INPUT_BYTES = 10 << 20
# JSON spends up to six bytes on one byte of text.
MAX_FRAME_BYTES = 6 * (MAX_INPUT_BYTES + MAX_MESSAGE_BYTES)
# Between two machines. A hub carries at most 1 MiB at a time.
MAX_PACKET_BYTES = 900_000
# In one `edited` request.
MOST_EDITED_PATHS = 200

# Made once, as `json.dumps` would make an encoder for each call.
_in_ascii = json.JSONEncoder(separators=(",", ":")).encode
for_model = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode  # an escape would cost it tokens


def as_frame(value: object) -> bytes:
    return f"{_in_ascii(value)}\n".encode()
