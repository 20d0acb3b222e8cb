"""Messages on their way: storing them, waking their recipients, handing them over, and telling of trouble."""

from . import history
from .consent import tell_of_hold
from .deadlines import meet_deadline
from .delivery import (
    advance,
    announce_arrival,
    changed,
    draft,
    expire_if_due,
    notify_recipient,
    notify_sender,
    post_notice,
    ran_out,
    record,
    save,
    sender_told,
    store,
    touch,
)
from .diagnosis import delays, explain, parties, reason
from .letters import letter, may_release, own_message, preview, progress_of, timeline, timestamp, visible_message
from .limits import check_text, make_room
from .reading import unseen
from .sending import accept, check_not_refusing, compose, post, posted, repeated, result_of
from .steering import withdraw
from .wakes import delivered, offer_next, offering, suspended_with_mail
