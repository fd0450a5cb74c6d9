"""From CityGML and CityJSON files to rows of buildings. Start at `parse_dataset`."""
