"""The data of the files of a group, joined into one set of buildings, levels and rooms."""
