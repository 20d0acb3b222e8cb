"""The commands that `ax help` lists under "Span machines"."""
