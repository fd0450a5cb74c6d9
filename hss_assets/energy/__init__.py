"""Energy answers: each building's year, its heat need, and the annual report."""
