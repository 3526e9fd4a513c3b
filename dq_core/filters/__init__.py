"""The four spellings of a filter, and users' own SELECTs, made into checked trees."""
