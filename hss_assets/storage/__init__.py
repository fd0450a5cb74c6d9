"""Files, archives, locks, and the formats that every store keeps."""
