"""One data folder on several machines: its PostgreSQL database, the locks there, and Redis."""
