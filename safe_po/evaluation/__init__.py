"""Episodes -> verdicts, sampled or exact."""
