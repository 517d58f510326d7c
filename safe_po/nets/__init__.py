"""Policies, critics and their parameters. `policy` and `scaling` import no torch."""
