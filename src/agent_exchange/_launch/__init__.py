"""Starting a named agent: here, or in a new pane."""
