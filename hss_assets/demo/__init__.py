"""A small made-up site, written by code."""
