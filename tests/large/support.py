"""Polars frames as a stream that is cut where a test says."""

from dataclasses import replace
from typing import NamedTuple

from culmen.errors import located
from culmen.families.registry import NORMAL
from culmen.fitting.cluster import connect
from culmen.fitting.fit import Census
from culmen.fitting.sources import Layout, Stream
from culmen.model.training import training_batch


class Roles(NamedTuple):
    features: list[str]
    weights: str | None = None
    by: str | None = None
    line: str | None = None

    def batch(self, frame, start=0):
        names = [*self.features, *filter(None, [self.by])]
        origin = frame[self.line].to_numpy() if self.line else start
        with located(origin):
            batch = training_batch(
                frame[names], frame["kind"], self.weights and frame[self.weights]
            )
        return replace(batch, origin=origin)


class Batches:
    def __init__(self, frames, roles):
        self.frames, self.roles = frames, roles

    def __iter__(self):
        start = 0
        for frame in self.frames:
            yield self.roles.batch(frame, start)
            start += frame.height


def fit_parts(frames, roles, recipe, scheduler=None):
    """The census of the frames, with the `model` that it leads to."""
    names = [*roles.features, *filter(None, [roles.by])]
    with connect(scheduler) as client:
        source = Stream(
            Batches(frames, roles), Layout(NORMAL.schema(names), roles.by), None, client
        )
        census = Census(source, recipe, sampled=True)
        census.model = census.roster.fitted(census.models(), names)
    return census
