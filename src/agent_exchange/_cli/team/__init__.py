"""The commands that `ax help` lists under "Run a team"."""
