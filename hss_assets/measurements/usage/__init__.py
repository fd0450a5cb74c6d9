"""Energy, other measures and carbon, by the hour and in totals."""
