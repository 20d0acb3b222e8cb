"""The commands that `ax help` lists under "Control"."""
