"""The Data quality tab and the overview. Only the API server imports this, at the first request for a page."""
