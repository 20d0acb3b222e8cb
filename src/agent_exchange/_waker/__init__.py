"""The lease loop that every adapter shares. It knows no harness."""
