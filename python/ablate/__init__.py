"""What each training trick is worth."""

from ablate._serve import serve

__all__ = ["serve"]
