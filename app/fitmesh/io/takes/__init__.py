"""A mesh in motion, in the formats that animators' programs read."""
