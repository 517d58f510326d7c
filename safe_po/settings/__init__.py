"""What a run can be told. Nothing here imports torch or MuJoCo, so that mistakes are caught at once."""
