"""From a request to the table of raw notifications, by way of the spool."""
