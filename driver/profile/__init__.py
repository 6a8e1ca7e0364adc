"""Where a model's time goes, and how that compares with what the machine can do."""
