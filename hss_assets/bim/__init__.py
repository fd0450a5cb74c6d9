"""The processing flow: a folder of models in, an archive of 3D Tiles and a GeoPackage out."""
