"""A caller's view of one film's way through the pipeline."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class Observer:
    """Told of each stage of one film. The gateway's own times them, traces them and drops abandoned work."""

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        yield

    def headers(self) -> Mapping[str, str]:
        """For a remote backend, to carry a trace."""
        return {}


UNOBSERVED = Observer()
