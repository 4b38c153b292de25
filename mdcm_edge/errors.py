"""Errors that users can act on."""

from collections.abc import Iterator
from contextlib import contextmanager


class MdcmEdgeError(Exception):
    """A job cannot run. The message says why, and what to do."""


def install_line(extra: str) -> str:
    return f'pip install "mdcm-edge[{extra}]"'


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import into the line that installs it."""
    try:
        yield
    except ImportError as error:
        raise MdcmEdgeError(
            f"{purpose} needs the '{extra}' extra ({error}). Install it with: {install_line(extra)}"
        ) from error
