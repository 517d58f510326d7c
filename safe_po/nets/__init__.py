"""Policies, critics and their parameters. With the built-in network, acting imports no torch."""
