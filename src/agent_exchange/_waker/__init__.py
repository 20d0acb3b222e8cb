"""The lease loop that every adapter shares."""
