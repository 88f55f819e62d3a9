"""What docs/accuracy.md says of the DPA models' embedding tables and pair tables."""

from dataclasses import replace

import numpy as np
import pytest
from dprun._base.devices import CPU
from dprun._base.options import resolve_options
from dprun.description.networks import apply_network
from dprun.engines import registry
from dprun.engines.plans.compiler import memory
from dprun.engines.plans.compiler.executable import Executable, Job
from dprun.engines.plans.compiler.graph import Plan, fixed
from dprun.engines.plans.compiler.instructions import ONE
from dprun.engines.plans.models.layers import Embedding
from dprun.formats import ModelFile
from support.cases import ATTENTION, DPA2, FIXTURES
from support.requests import quantities, request_for
from support.structures import cluster
from support.tolerances import assert_agree


def looked_up(embedding, inputs):
    """Return the values of the first table at some inputs, from a plan that does nothing else."""
    dtype = inputs.dtype.name
    plan = Plan()
    x = plan.input(ONE, fixed(len(inputs)))
    variants = plan.input(ONE, fixed(len(inputs)))
    plan.begin(ONE)
    result = embedding.of(x, variants)
    matrices = {
        x.stored(): inputs[None],
        variants.stored(): np.zeros((1, len(inputs))),
        result.stored(): np.zeros((len(inputs), result.columns.factor)),
    }
    given = {array: memory.padded(values[None], dtype) for array, values in matrices.items()}
    job = Job(counts=np.zeros((1, 0), np.int32), given=given, n_senders=1, exchange=None)
    Executable(plan, lambda: list(given), dtype=dtype, goes_back=False).run(job, threads=1)
    return given[result.stored()][0, :, : result.columns.factor]


@pytest.mark.sanitized
@pytest.mark.parametrize(("dtype", "bound"), [("float64", 1e-10), ("float32", 1e-6)])
def test_the_error_of_a_value_is_within_its_bound(dtype, bound):
    descriptor = ModelFile(DPA2).lift().descriptors[0].pairs
    (network,) = descriptor.functions
    others = descriptor.type_inputs[0, :1]
    embedding = Embedding((network,), np.zeros(1, int), others, dtype)

    sizes = np.geomspace(1e-3, 2000, 5000)  # The largest are beyond the tables.
    inputs = np.concatenate([-sizes, sizes]).astype(dtype)
    values = looked_up(embedding, inputs)

    exact = apply_network(network, np.column_stack([inputs, others.repeat(len(inputs), axis=0)]))
    errors = np.abs(values - exact).max(axis=1) / np.abs(exact).max(axis=1).clip(min=1)
    assert bound / 1000 < errors.max() <= bound


@pytest.mark.parametrize("name", ["fused", "reference"])
def test_a_graphs_pair_table_shares_its_virial_beside_attention(name):
    """With a share of 1 the table is all that counts, so the descriptor makes no difference."""
    local_file = ModelFile(FIXTURES / "tf_pair_table" / "model.pb")
    local = local_file.lift()
    assert local.pair_table.shares_virial
    table = replace(local.pair_table, low=100.0)
    request = request_for([cluster()])

    def evaluate(model, engine):
        source = registry.Source(local_file, replace(model, pair_table=table))
        entry = next(x for x in registry.entries(engine, "cpu") if x.why_not(source) is None)
        return quantities(entry.open(source, resolve_options({}), CPU).evaluate(request))

    request = replace(request, positions=0.5 * request.positions)
    expected = evaluate(local, "fused")
    assert np.abs(expected["atom_virial"]).max() > 0.1
    assert_agree(evaluate(ModelFile(ATTENTION).lift(), name), expected, "float64")
