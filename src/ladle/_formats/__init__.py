"""One module for each outside format, and `read`, which finds them."""
