"""Cygnus's grouping rules, name mappings and content mappings."""
