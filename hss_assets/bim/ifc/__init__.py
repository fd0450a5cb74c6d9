"""The IFC reader. Start at `reader`."""
