"""Dagster assets, checks, sensors and resources."""
