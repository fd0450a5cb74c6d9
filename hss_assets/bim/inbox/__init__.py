"""The ways in: a folder or a bucket, uploads, and zip files."""
