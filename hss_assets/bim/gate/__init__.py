"""The quality gate: models checked against IDS files."""
