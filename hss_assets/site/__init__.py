"""Meters linked to buildings and elements."""
