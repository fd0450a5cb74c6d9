"""A year's figures, in the order of their making: days, values, supplies, weather, buildings, notes."""
