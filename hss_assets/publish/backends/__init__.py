"""The servers that the flow registers a WFS and a Publication with."""
