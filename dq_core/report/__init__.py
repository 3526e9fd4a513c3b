"""One Result as a table, a short summary, JSON or HTML."""
