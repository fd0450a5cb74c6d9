"""A country's buildings: which version of each file counts, and the import that commits it."""
