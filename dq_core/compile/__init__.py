"""A rule, its tables' facts and a base time to a bound check. No I/O."""
