"""`/api/v1/groups`: files go in, and a group's history comes out."""
