"""The built-in adapters. They load through the same entry points as anyone else's."""
