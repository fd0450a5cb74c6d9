"""What differs between two revisions, element by element."""
