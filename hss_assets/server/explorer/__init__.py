"""What the map asks of a published model, answered from its GeoPackage."""
