"""Kept deliveries, and the table of rows that follows from them."""
