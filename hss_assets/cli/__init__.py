"""The `hss` and `c2t` commands."""
