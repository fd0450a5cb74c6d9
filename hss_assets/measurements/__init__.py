"""The measurements flow."""
