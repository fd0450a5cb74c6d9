"""CityGML and CityJSON, read as a stream of buildings."""
