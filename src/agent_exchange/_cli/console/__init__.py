"""`ax inbox`: the live console."""
