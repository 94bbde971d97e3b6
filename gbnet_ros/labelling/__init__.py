"""Objects cut from a recording, for people to sort into classes."""

__all__ = ["example", "extraction"]
