"""What this machine is, and the state that it is in."""
