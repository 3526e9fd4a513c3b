"""One SQL tree for filters and statements, its scanner, and the writer that engines specialise."""
