"""What asks for more rounds of statements: baselines and failed rows."""
