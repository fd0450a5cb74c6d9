"""Buildings linked to PyLovo's OpenStreetMap ways."""
