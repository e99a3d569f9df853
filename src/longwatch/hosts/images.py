"""A prompt's images, for hosts that take them inline."""

import base64
import mimetypes
from pathlib import Path


def read_image(path: Path) -> tuple[str, str]:
    """Give an image's media type, and its bytes in base 64."""
    return mimetypes.guess_type(path)[0] or "image/png", base64.b64encode(path.read_bytes()).decode()
