"""Outside stores that take notifications in the layouts of Cygnus."""
