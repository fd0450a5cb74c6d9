"""Suppliers' standard formats, which need no settings. Each gives blocks in the model's own columns."""
