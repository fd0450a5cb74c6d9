"""Year, storeys, use and TABULA type. Start at `labelling`."""
