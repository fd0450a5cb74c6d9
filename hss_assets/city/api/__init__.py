"""What City2TABULA's HTTP routes read and record."""
