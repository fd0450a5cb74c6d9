"""Where each model of a group stands on Earth. Start at `rules`."""
