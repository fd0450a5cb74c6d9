"""CityJSON and CityJSONSeq. Start at `reader`."""
