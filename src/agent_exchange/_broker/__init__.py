"""The one process that writes the mailbox. It knows no harness."""
