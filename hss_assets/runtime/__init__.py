"""The Dagster instance that hss keeps, and the stock processes that `hss up` and `hss worker` run on it."""
