"""A score, split among the source columns.

A raw weight depends on its column's units, and a text column has many. So a column's *push* on a
row is the sum of w (x - mean) over the features made from it. The pushes add up to the row's score
minus the average row's. A product of columns is shared among them in proportion to their powers.
"""

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import PolynomialFeatures

from linsep.report.model import Model
from linsep.runtime.arrays import Features, Ints, Sparse
from linsep.tables.encoder import TableEncoder

# Dense entries held at once (32 MB).
CHUNK_ENTRIES = 1 << 22


def source_shares(model: Model) -> Sparse:
    """Entry (feature, column) is the share of that feature that comes from that source column."""
    shares = sp.eye_array(model.first_step.n_features_in_, format="csr")
    for step in model.steps:
        if isinstance(step, TableEncoder):
            shares = shares[step.sources_]
        elif isinstance(step, PolynomialFeatures):
            powers = sp.csr_array(step.powers_)
            shares = sp.diags_array(1 / np.maximum(powers.sum(axis=1), 1)) @ powers @ shares
    return sp.csr_array(shares)


def as_matrix(features: Features) -> Features:
    return sp.csr_array(features) if sp.issparse(features) else np.asarray(features, dtype=float)


def chunks(rows: Ints, width: int) -> list[Ints]:
    step = max(CHUNK_ENTRIES // width, 1)
    return np.split(rows, range(step, rows.size, step))
