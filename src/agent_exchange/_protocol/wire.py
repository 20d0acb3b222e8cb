"""The broker's wire: one JSON object a line.

A client sends `{"op": ...}` (see `requests`), and gets `{"ok": result}` or `{"error": code, "message": ...}`, in
order. A waker or a watcher also gets `pushes`. Fields are only ever added, and unknown ones are ignored.
"""

WIRE_VERSION = 1
MAX_MESSAGE_BYTES = 1 << 20
# JSON spends up to six bytes on one byte of text.
MAX_FRAME_BYTES = 8 * MAX_MESSAGE_BYTES
# Between two machines. A hub carries at most 1 MiB at a time.
MAX_PACKET_BYTES = 900_000
# In one `edited` request.
MOST_EDITED_PATHS = 200
