"""What each training trick is worth."""

from ablate._frames import Error, load, run
from ablate._serve import serve

__all__ = ["Error", "load", "run", "serve"]
