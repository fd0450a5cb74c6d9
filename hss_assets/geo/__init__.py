"""Coordinate systems, heights and GeoPackages."""
