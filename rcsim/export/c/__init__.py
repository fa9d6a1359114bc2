"""C libraries, and firmware around them."""
