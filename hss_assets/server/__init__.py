"""The HTTP server: one router per flow, access control, the viewer."""
