"""Normal columns: independent or correlated, perhaps with Student-t tails or in mixtures."""

from culmen.families.family import REAL, Family
from culmen.families.normal.correlated import Correlated
from culmen.families.normal.em import OpenMoments
from culmen.families.normal.factor import Factor
from culmen.families.normal.independent import ColumnMoments, Independent
from culmen.families.normal.joint import JointMoments
from culmen.families.normal.mixture import Mixture
from culmen.families.recipe import Kind
from culmen.tables.batch import Batch


class _Normal(Family):
    def summarize(self, batch: Batch, kind: Kind) -> ColumnMoments | OpenMoments:
        if kind == "naive":
            return ColumnMoments.of(batch)
        return OpenMoments.of(batch, pooled=kind == "linear")


FAMILY = _Normal(
    "normal", "", REAL, (ColumnMoments, JointMoments), (Independent, Correlated, Factor, Mixture)
)
