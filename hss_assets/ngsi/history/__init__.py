"""The table of routed attributes."""
