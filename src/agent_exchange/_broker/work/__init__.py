"""Work on branches. The broker keeps the jobs, and a checker beside each member runs git and the commands."""

from .checkers import needs_ticks
from .jobs import progress_of

__all__ = ["needs_ticks", "progress_of"]
