"""MovieLens 1M: a user's id, gender, age and job, a movie's id, categories and title, and [2 * stars - 5]."""

from __future__ import annotations

import dataclasses
import functools
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from proa.compat.paddle.dataset._files import Remote, numbered, path_of
from proa.compat.paddle.reader import Reader

__all__ = [
    "train", "test", "get_movie_title_dict", "max_movie_id", "max_user_id", "max_job_id", "age_table",
    "movie_categories", "user_info", "movie_info", "MovieInfo", "UserInfo",
]  # fmt: skip

age_table = [1, 18, 25, 35, 45, 50, 56]
_FILE = Remote("movielens/ml-1m.zip", "c4d9eecfca2ab87c1945afe126590906")


@dataclasses.dataclass
class MovieInfo:
    """A movie, whose title lacks the year."""

    index: int
    categories: list[str]
    title: str

    def value(self) -> list[Any]:
        """Its id, and those of its categories and of the words of its title."""
        known = _catalogue()
        words = [known.words[word] for word in self.title.lower().split()]
        return [self.index, [known.categories[name] for name in self.categories], words]


class UserInfo:
    """A user, whose `age` is a place in `age_table`."""

    def __init__(self, index: Any, gender: str, age: Any, job_id: Any) -> None:
        self.index, self.is_male, self.job_id = int(index), gender == "M", int(job_id)
        self.age = age_table.index(int(age))

    def value(self) -> list[Any]:
        """The id, 0 for a man or 1 for a woman, the age and the job."""
        return [self.index, int(not self.is_male), self.age, self.job_id]


class _Catalogue(NamedTuple):
    movies: dict[int, MovieInfo]
    users: dict[int, UserInfo]
    categories: dict[str, int]
    words: dict[str, int]


def _records(path: Path, table: str) -> Iterator[list[str]]:
    with zipfile.ZipFile(path) as archive, archive.open(f"ml-1m/{table}.dat") as lines:
        yield from (line.decode("latin-1").strip().split("::") for line in lines)


@functools.cache
def _catalogue() -> _Catalogue:
    path = path_of("movielens", _FILE)
    movies = {
        int(index): MovieInfo(int(index), categories.split("|"), re.sub(r"\(\d+\)$", "", title))
        for index, title, categories in _records(path, "movies")
    }
    users = {int(fields[0]): UserInfo(*fields[:4]) for fields in _records(path, "users")}
    categories = {name for movie in movies.values() for name in movie.categories}
    words = {word for movie in movies.values() for word in movie.title.lower().split()}
    return _Catalogue(movies, users, numbered(sorted(categories)), numbered(sorted(words)))


def _samples(seed: int, test_ratio: float, is_test: bool) -> Iterator[list[Any]]:
    (movies, users, *_), random = _catalogue(), np.random.RandomState(seed)
    for user, movie, stars, _time in _records(path_of("movielens", _FILE), "ratings"):
        if (random.random_sample() < test_ratio) == is_test:
            yield [*users[int(user)].value(), *movies[int(movie)].value(), [float(stars) * 2 - 5]]


def train(rand_seed: int = 0, test_ratio: float = 0.1) -> Reader:
    """A reader of the ratings that `test` leaves."""
    return lambda: _samples(rand_seed, test_ratio, False)


def test(rand_seed: int = 0, test_ratio: float = 0.1) -> Reader:
    """A reader of a random share of the ratings."""
    return lambda: _samples(rand_seed, test_ratio, True)


def get_movie_title_dict() -> dict[str, int]:
    """The id of each word of the titles."""
    return _catalogue().words


def movie_categories() -> dict[str, int]:
    """The id of each category."""
    return _catalogue().categories


def movie_info() -> dict[int, MovieInfo]:
    """The movies by id."""
    return _catalogue().movies


def user_info() -> dict[int, UserInfo]:
    """The users by id."""
    return _catalogue().users


def max_movie_id() -> int:
    """The largest id of a movie."""
    return max(movie_info())


def max_user_id() -> int:
    """The largest id of a user."""
    return max(user_info())


def max_job_id() -> int:
    """The largest id of a job."""
    return max(user.job_id for user in user_info().values())
