"""The commands for work on branches. They run git in the caller's process, and so with the caller's permissions."""
