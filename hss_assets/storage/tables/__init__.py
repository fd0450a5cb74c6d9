"""Delta tables and their SQL views."""
