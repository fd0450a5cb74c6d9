"""Areas, volumes, heights and party walls. Start at `measures`."""
