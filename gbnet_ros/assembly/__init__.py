"""One frame from several messages: parts of a turn, several sensors, and the sensors' motion."""

__all__ = ["assembler", "deskew", "scans"]
