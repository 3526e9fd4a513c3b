"""The engines. Each writes its dialect, describes tables, runs statements and cancels them."""
