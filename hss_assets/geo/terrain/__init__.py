"""What is known of the land without a terrain model: enough to tell heights that cannot be."""
