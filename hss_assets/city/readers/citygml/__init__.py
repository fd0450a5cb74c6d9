"""CityGML. Start at `reader`."""
