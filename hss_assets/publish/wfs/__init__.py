"""A read-only WFS 2.0 and 1.1 over GeoPackages."""
