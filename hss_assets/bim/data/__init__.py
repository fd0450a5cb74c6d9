"""A model as data: objects, rooms, storeys, quantities and systems, measured and joined across a group."""
