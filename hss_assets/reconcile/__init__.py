"""The reconciler: it compares what is built with what is there, and says what to run next."""
