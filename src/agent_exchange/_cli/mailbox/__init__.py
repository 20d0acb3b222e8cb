"""The commands that `ax help` lists under "Look after the mailbox"."""
