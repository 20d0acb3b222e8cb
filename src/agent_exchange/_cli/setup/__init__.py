"""The commands that `ax help` lists under "Set up"."""
