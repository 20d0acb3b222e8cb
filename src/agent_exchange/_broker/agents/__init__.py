"""Names, their launches and their wakers: who is there, who is calling, and whom an address stands for."""

from . import reservations
from .callers import authenticate, check_allowed, current_launch, name_script
from .checking import awaits_checker, open_task, waits_for_turn_end
from .dialogs import dialog_of
from .directory import ever_named, find, find_enrolled, recipients
from .folders import checkout_at, moved
from .launches import adopt, end, ending, launch_ended, launched, vacated
from .names import forgotten, free_name, is_leftover, is_unused, refusing, team_approved
from .presence import (
    availability,
    fall_asleep,
    has_ended,
    is_ready,
    is_running,
    is_suspended,
    lease_lost,
    presence_of,
    troubles,
)
from .terms import (
    DAY,
    approved_members,
    fallbacks_in,
    members_of,
    pools_in,
    spent_budget,
    terms_of,
    work_settings,
)
from .wakers import has_orders, holder, level_changed, order, rebound, reported, supervise, unattended
