"""Agents with no terminal. Each has a keeper, which starts its harness when mail comes."""
