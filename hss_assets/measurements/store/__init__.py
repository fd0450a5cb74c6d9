"""The table of rows that follows from the kept deliveries."""
