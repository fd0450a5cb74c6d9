"""Settings proposed for a supplier's own layout, from a look at one file: its table, times and values."""
