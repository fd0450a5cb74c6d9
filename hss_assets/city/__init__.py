"""The city flow."""
