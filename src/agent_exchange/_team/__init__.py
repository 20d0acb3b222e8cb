"""Starting and stopping several agents at once. All of it is the person's own doing, and no agent's."""
