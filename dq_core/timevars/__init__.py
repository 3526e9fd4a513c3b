"""Base times, and the `$[...]` and `${...}` expressions that are read from them."""
