"""Places that hold files under keys: a folder, an SFTP server or an S3 bucket."""
