"""Files: atomic writes, locks, archives, and folder, SFTP and S3 stores."""
