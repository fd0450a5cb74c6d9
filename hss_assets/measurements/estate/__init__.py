"""The tables beside the collectors' folders: the site's buildings, shared meters and tariffs."""
