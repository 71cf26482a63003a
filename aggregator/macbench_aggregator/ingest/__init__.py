"""Reports on their way in, and the decisions about them."""
