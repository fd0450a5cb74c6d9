"""The publish flow."""
