"""Pictures inside a message or a page."""

import base64
import io

from PIL import Image


def data_url(picture: Image.Image) -> str:
    picture.save(file := io.BytesIO(), "PNG", compress_level=3)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
