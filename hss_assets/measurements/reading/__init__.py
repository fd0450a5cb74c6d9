"""From the bytes of a delivery to rows of the model. Nothing here stores anything."""
