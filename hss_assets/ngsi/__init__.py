"""The ngsi flow."""
