"""What `gbnet bench` measures."""

__all__ = ["interfaces", "peers"]
