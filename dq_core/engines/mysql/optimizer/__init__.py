"""Every rewrite that is made for MySQL's speed. None may change an answer. Start with optimizer.py."""
