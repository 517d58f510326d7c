"""The run folder. Reading one executes nothing from it."""
