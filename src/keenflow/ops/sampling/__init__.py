"""Random numbers beyond the plain stateful draws: other distributions, and stateless forms."""
