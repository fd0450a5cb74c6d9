"""Where the features go: an archive for publishing, and PostGIS."""
