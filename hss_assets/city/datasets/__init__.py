"""The folders that providers' files are put in, and the small files that describe them."""
