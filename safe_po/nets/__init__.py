"""The torch side: policies, critics, and their parameters as flat vectors."""
