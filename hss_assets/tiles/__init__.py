"""Meshes in, 3D Tiles out. Start at `meshes` for the input and `writer` for the calls."""
