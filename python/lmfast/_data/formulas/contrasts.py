"""Which columns a factor gets: formulaic chooses the contrasts, and where they are needed."""

from functools import lru_cache

import numpy as np

from lmfast._core.types import CsrArrays, Data
from lmfast._data.recipe import Block, Level
from lmfast._data.sparse import as_csr, csr_arrays

type Products = tuple[tuple[int, ...], ...]  # the variables of each term


def as_contrasts(given: Data) -> Data:
    """From whatever C() takes: contrasts, their class, a matrix, or a dict of its columns."""
    from formulaic.transforms.contrasts import Contrasts, CustomContrasts

    made = given() if isinstance(given, type) else given
    return made if isinstance(made, Contrasts) else CustomContrasts(made)


def is_custom(contrasts: Data) -> bool:
    """Such a matrix is used whether or not the factor is reduced, and has a row for every level."""
    return hasattr(contrasts, "contrast_names")


def contrast_matrix(contrasts: Data, levels: list[Level]) -> tuple[CsrArrays, int]:
    import scipy.sparse

    matrix = np.zeros((len(levels), 0))
    if len(levels) > 1:
        matrix = contrasts.get_coding_matrix(levels, reduced_rank=True, sparse=True)
    if matrix.shape[0] != len(levels):
        raise ValueError(f"the contrasts have {matrix.shape[0]} rows for {len(levels)} levels")
    rows = as_csr(scipy.sparse.csr_array(matrix))
    return csr_arrays(rows), rows.shape[1]


def contrast_names(contrasts: Data, name: object, levels: list[Level]) -> list[str]:
    if len(levels) < 2:
        return []
    form = contrasts.get_factor_format(levels, reduced_rank=True)
    labels = contrasts.get_coding_column_names(levels, reduced_rank=True)
    return [form.format(name=name, field=label) for label in labels]


@lru_cache(64)
def full_rank_blocks(
    terms: Products, spanning: frozenset[int], intercept: bool
) -> list[tuple[Block, ...]]:
    """For each term, the blocks that add to the earlier ones just what it spans.

    The `spanning` variables have columns that sum to 1. Nothing else about the data matters, so
    formulaic is shown two made-up rows.
    """
    import formulaic
    import pandas

    used = {j for term in terms for j in term}
    rows = pandas.DataFrame({f"v{j}": ["a", "b"] if j in spanning else [0.0, 1.0] for j in used})
    written = ["1"] * intercept + [":".join(f"v{j}" for j in term) for term in terms]
    spec = formulaic.Formula(written).get_model_matrix(rows, output="numpy").model_spec
    return [
        tuple(
            Block(tuple((int(part.factor.expr[1:]), part.reduced) for part in block.factors))
            for block in term.scoped_terms
        )
        for term in spec.structure[intercept:]
    ]
