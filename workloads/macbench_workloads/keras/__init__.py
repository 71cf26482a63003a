"""Subjects that Keras trains, on any of its back ends."""
