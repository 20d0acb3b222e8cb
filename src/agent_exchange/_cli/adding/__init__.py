"""The commands that `ax help` lists under "Add agents"."""
