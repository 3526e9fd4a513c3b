"""Every rewrite that is made for MySQL's speed. The answers stay the same."""
