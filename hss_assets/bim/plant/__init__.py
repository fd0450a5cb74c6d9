"""Plant models: glTF and OBJ with their MDB2 labels, and BINZ through its maker's converters."""
