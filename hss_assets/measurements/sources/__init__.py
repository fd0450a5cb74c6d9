"""Where a collector's files come from, and the kept deliveries that they become."""
