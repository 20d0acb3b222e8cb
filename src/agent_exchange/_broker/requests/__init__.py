"""Mail whose sender waits for a reply: its answer, its reminders, and what its sender hears meanwhile.

The rules themselves are in `_protocol/request_rules.py`. This package applies them.
"""

from . import costs, recent, turns
from .answering import post_reply, prepare, settle
from .fallback import fall_back
from .gathering import gather
from .reminders import due_for_review, next_review, put_off, review
from .standing import begin_waiting, set_back, stop_waiting, tell_sender, waiting_changed
from .waiting import news_for
