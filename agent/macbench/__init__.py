"""macbench from Python."""
