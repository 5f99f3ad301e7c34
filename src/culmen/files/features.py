"""The columns of a file that a user named, and those that hold nothing to learn from."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import polars as pl

from culmen.errors import CellError, DataError, listing
from culmen.files.chunk import Chunk
from culmen.files.kinds import Profile, profile, text_column
from culmen.tables.categories import spelling_key
from culmen.tables.roles.survey import Column
from culmen.tables.schema import find, fold, match


class Verdict(NamedTuple):
    profile: Profile
    reason: str | None
    """Why the column is no feature."""
    partner: str | None = None
    """The column that it repeats."""

    @property
    def provisional(self) -> bool:
        """Whether a later row could prove the reason wrong."""
        return self.partner is not None or self.reason in ("empty", "constant")


def split_list(texts: Iterable[str], known: Sequence[str] = ()) -> list[str]:
    """The items of comma-separated lists. A known name may itself hold commas."""
    folded, items = {fold(name) for name in known}, []
    for text in texts:
        parts = text.split(",")
        while parts:
            runs = range(len(parts), 1, -1)
            run = next((n for n in runs if fold(",".join(parts[:n])) in folded), 1)
            items.append(",".join(parts[:run]).strip())
            del parts[:run]
    return [item for item in items if item]


def pick(patterns: Iterable[str], names: Sequence[str]) -> list[str]:
    """The columns that a user named, in that order; * and ? are wildcards."""
    picked: list[str] = []
    for pattern in split_list(patterns, names):
        if match([pattern], names)[0] is not None or not set("*?") & set(pattern):
            picked.append(names[find(pattern, names)])
            continue
        glob = fold(pattern).replace("[", "[[]")
        if not (found := [name for name in names if fnmatchcase(fold(name), glob)]):
            raise DataError(f"No column matches {pattern!r}. There are {listing(names, 12)}.")
        picked += found
    return list(dict.fromkeys(picked))


def survey(chunks: Sequence[Chunk], name: str) -> pl.Series:
    """One column of some chunks, as `profile` takes it."""
    types = {chunk.frame[name].dtype for chunk in chunks}
    if len(types) == 1 and all(kind.is_numeric() or kind.is_temporal() for kind in types):
        return pl.concat([chunk.frame[name] for chunk in chunks])
    return pl.concat([chunk.text(name) for chunk in chunks])


def column_of(chunks: Sequence[Chunk], cells: pl.Series, numeric: bool) -> Column:
    """A surveyed column as its role is judged. A cell that is no number counts as a gap here."""
    if not numeric:
        return text_column(cells)
    try:
        numbers = pl.concat(
            [chunk.notation.numbers(chunk.frame[cells.name], []) for chunk in chunks]
        )
    except CellError:
        numbers = cells.cast(pl.Float64, strict=False)
    return Column(cells.name, numbers.to_numpy())


def judge(columns: Iterable[pl.Series]) -> dict[str, Verdict]:
    """Which columns are empty, constant or copies, or dates by their type."""
    verdicts: dict[str, Verdict] = {}
    kept: dict[tuple[object, ...], list[pl.Series]] = {}
    for column in columns:
        looks = profile(column)
        values = column.drop_nulls()
        alike = kept.setdefault(tuple(values.head(20).to_list()), [])
        if looks.kind in ("date", "empty"):
            verdict = Verdict(looks, looks.kind)
        elif _is_constant(values):
            verdict = Verdict(looks, "constant")
        elif twin := next((other.name for other in alike if column.equals(other)), None):
            verdict = Verdict(looks, f"copy of {twin}", twin)
        else:
            verdict = Verdict(looks, None)
            alike.append(column)
        verdicts[column.name] = verdict
    return verdicts


def _is_constant(values: pl.Series) -> bool:
    if values.head(100).n_unique() > 8:
        return False
    return len({spelling_key(str(value)) for value in values.unique().head(100)}) == 1


def confirm(verdicts: dict[str, Verdict], head: Sequence[Chunk], chunks: Iterable[Chunk]) -> None:
    """Hold provisional verdicts on a large table's first rows against the rest of it."""
    seen: pl.DataFrame | None = None
    for chunk in chunks:
        doubts = [name for name, verdict in verdicts.items() if verdict.provisional]
        if not doubts:
            return
        needed = {*doubts, *(verdicts[name].partner for name in doubts)}
        names = [name for name in verdicts if name in needed]
        parts = [chunk] if seen is not None else [*head, chunk]
        rows = pl.DataFrame([pl.concat([part.text(name) for part in parts]) for name in names])
        rows = rows if seen is None else pl.concat([seen[names], rows])
        again = judge(rows)
        verdicts |= {name: again[name] for name in doubts}
        # One row of each kind is all that a later chunk has to agree with.
        seen = rows.unique(maintain_order=True).head(20_000)
