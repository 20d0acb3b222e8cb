"""Runs real harnesses in tmux against a scripted model on loopback: no account, and no network."""
