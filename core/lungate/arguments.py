"""What a Python caller passes, checked and made into a request. `Screener` and the gRPC clients share it."""

import os
import sys
from collections.abc import Collection
from numbers import Real

from lungate.imaging.sources import FilmSource, film_bytes
from lungate.limits import check_bytes
from lungate.results.film import PictureKind, Request, Result
from lungate.results.reasons import Refusal

Pictures = Collection[PictureKind | str]


def make_request(film: FilmSource | Request, age: float | None = None, pictures: Pictures | None = None) -> Request:
    """`age` and `pictures` replace those of a `Request`.

    A caller's mistake raises `TypeError` or `ValueError`. A file that cannot be sent raises `Refusal`.
    """
    given = film if isinstance(film, Request) else Request(b"")
    age = given.age if age is None else age
    pictures = given.pictures if pictures is None else pictures
    if age is not None and (isinstance(age, bool) or not isinstance(age, Real)):
        raise TypeError(f"the age is a number of years, not {type(age).__name__}")
    if not isinstance(given.id, str):
        raise TypeError(f"a request's id is a str, not {type(given.id).__name__}")
    kinds = _picture_kinds([pictures] if isinstance(pictures, str) else pictures)
    image = film_bytes(film.image if isinstance(film, Request) else film)
    check_bytes(len(image))
    return Request(image, given.id, None if age is None else float(age), kinds)


def prepare(
    film: FilmSource | Request, age: float | None, pictures: Pictures | None, release: str = ""
) -> Request | Result:
    """A film's request, or its result if it cannot be read or sent."""
    try:
        return make_request(film, age, pictures)
    except Refusal as refusal:
        return Result.refused(refusal, release, film.id if isinstance(film, Request) else "")


def check_many(films: object, method: str = "screen_many") -> None:
    """One path, file or array can be iterated too, and would be taken for many films."""
    shape: tuple[int, ...] = getattr(films, "shape", ())
    is_one_array = len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3, 4))
    is_dataset = hasattr(films, "original_encoding")  # importing pydicom would slow down every other caller
    if isinstance(films, str | os.PathLike | bytes | bytearray | memoryview | Request) or is_one_array or is_dataset:
        raise TypeError(f"{method} takes several films: for one, call screen")


def notebook_pictures(film: object, pictures: Pictures | None) -> Pictures | None:
    """In a notebook, one film's result comes with its overlay unless the caller chose otherwise."""
    if pictures is None and not isinstance(film, Request) and "ipykernel" in sys.modules:
        return [PictureKind.OVERLAY]
    return pictures


def _picture_kinds(names: Pictures) -> tuple[PictureKind, ...]:
    try:
        return tuple(dict.fromkeys(map(PictureKind, names)))
    except ValueError as error:
        raise ValueError(f"{error}: the kinds are {', '.join(PictureKind)}") from None
