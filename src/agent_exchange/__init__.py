"""AX gives coding agents names, and lets them message and wake one another."""
