"""What is measured of each building: areas, volumes, neighbours and its TABULA type."""
