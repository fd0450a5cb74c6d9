"""hss: a Dagster data platform for the digital twin of a site."""
