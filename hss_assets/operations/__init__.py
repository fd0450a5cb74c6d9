"""What keeps a data folder running for months: retention, back-ups, diagnoses and the webhook."""
