"""The one process that writes the mailbox. It knows no harness.

Each package uses only those below it: `links`, then `requests` and `files`, then `mail`, then `agents`, then `core`.
A lower one tells those above what has happened through a `Signal`.
"""
