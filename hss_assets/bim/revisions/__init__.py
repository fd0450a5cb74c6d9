"""Each group's history: its revisions, their inputs, and what became of them."""
