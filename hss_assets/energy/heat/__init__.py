"""The heat that buildings need under standard use, by TABULA's seasonal method."""
