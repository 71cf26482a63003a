"""What passes between worker, agent and server."""
