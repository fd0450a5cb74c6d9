"""What the commands and the server share: the status of partitions, and runs that need no daemon."""
