"""Merges a value that is used only once into its user, so that it is never stored."""

from collections import Counter

from .graph import Stage, Term, Value, constant
from .instructions import SumDetails

# Each factor of a term is loaded again in the derivative by each of the others.
_MOST_FACTORS = 4
# With fewer outputs for each input, joining a layer to the next saves too little.
_LEAST_SPREAD = 4


def fuse(stage: Stage) -> None:
    """Merge sums into sums, and sums of a product and plain matrices into that product.

    Two products with constant weights become one where that is cheaper.
    """
    live = stage.live_values()
    uses = Counter(used for value in live for used in value.inputs)
    for value in live:
        if value.kind == "sum":
            terms = [new for term in value.terms for new in _expanded(term, value.details, uses)]
            value.inputs = tuple(factor for _, factors in terms for factor in factors)
            counts = tuple((coefficient, len(factors)) for coefficient, factors in terms)
            value.details = value.details._replace(terms=counts)
            _merge_into_product(value, uses)
    for value in live:
        if value.kind == "product":
            _join_weights(value)


def _expanded(term: Term, user: SumDetails, uses: Counter[Value]) -> list[Term]:
    """Return the terms that a term becomes, with the sums among its factors written out."""

    def can_merge(factor: Value) -> bool:
        if factor.kind != "sum" or factor.details.reduction != "none" or uses[factor] > 1:
            return False
        # A smaller one would be computed again for each row or column.
        return factor.shape == (user.rows, user.columns) or len(factor.inputs) == 1

    coefficient, factors = term
    if len(factors) == 1 and can_merge(factors[0]):
        return [(coefficient * inner, of_inner) for inner, of_inner in factors[0].terms]

    merged: list[Value] = []
    for index, factor in enumerate(factors):
        room = _MOST_FACTORS - len(merged) - len(factors[index + 1 :])
        if can_merge(factor) and len(factor.terms) == 1 and len(factor.inputs) <= room:
            coefficient *= factor.terms[0][0]
            merged += factor.inputs
        else:
            merged.append(factor)
    return [(coefficient, tuple(merged))]


def _merge_into_product(value: Value, uses: Counter[Value]) -> None:
    is_plain = value.details.reduction == "none" and set(value.details.terms) == {(1.0, 1)}
    for product in reversed(value.inputs if is_plain else ()):
        if product.kind == "product" and uses[product] == 1 and product.shape == value.shape:
            addends = [other for other in value.inputs if other is not product]
            value.kind = "product"
            value.inputs = (*product.inputs, *addends)
            value.details = None
            return


def _join_weights(product: Value) -> None:
    """Turn (x @ first + bias) @ second into one product, if `first` only spreads a few numbers."""
    inner, second, *addends = product.inputs
    if inner.kind != "product":
        return
    x, first, *biases = inner.inputs
    if any(matrix.kind != "constant" for matrix in (first, second, *biases)):
        return
    is_spreading = first.columns.factor >= _LEAST_SPREAD * first.rows.factor
    if is_spreading and all(bias.columns == first.columns for bias in biases):
        weights = second.details.astype(float)
        joined = [constant(matrix.details @ weights) for matrix in (first, *biases)]
        product.inputs = (x, *joined, *addends)
