"""Paths and processes: all that AX needs from the operating system."""
