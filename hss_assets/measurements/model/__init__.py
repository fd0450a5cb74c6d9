"""What a measurement is: its fields, units, carriers and periods."""
