"""Fetching a file that a built-in data set needs."""

from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

from mmtrain.console import logger, progress
from mmtrain.errors import DataError
from mmtrain.files import atomic_path

PATIENCE = 30  # seconds that a server may stay silent
BLOCK = 1 << 16


def download(url: str, target: str | Path) -> Path:
    """Fetch `url` to `target` unless that exists. The file appears whole or not at all."""
    target = Path(target)
    if target.exists():
        return target
    logger.info(f"Downloading {url}")
    try:
        with urlopen(url, timeout=PATIENCE) as response, atomic_path(target) as partial:
            size = int(response.headers.get("Content-Length", 0))
            bar = progress(total=size or None, desc=target.name, unit="B", unit_scale=True)
            with bar, partial.open("wb") as file:
                while block := response.read(BLOCK):
                    file.write(block)
                    bar.update(len(block))
                # http.client takes a connection that closes early for the end of the file.
                if file.tell() < size:
                    raise ConnectionError(f"the connection closed after {file.tell():,} of {size:,} bytes")
            if response.headers.get_content_type() == "text/html":
                raise ConnectionError("the server sent a web page, perhaps a proxy's login")
    except (OSError, HTTPException) as error:
        cause = error if isinstance(error, HTTPError) else getattr(error, "reason", error)
        raise DataError(
            f"{target}: the file is missing, and downloading it failed ({cause}). "
            f"Try again, or fetch {url} on a machine that is online and put it there."
        ) from error
    return target
