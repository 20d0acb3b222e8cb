"""Agents that work on the same files: who shares a checkout, whose edits meet, and the warnings for their models."""

from .collisions import add_to_listing
from .warnings import lend_warnings, take_warnings
