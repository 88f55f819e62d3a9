import pytest
from dprun import DP
from models import Maker, write
from physics import Physics
from structures import EXAMPLE


def odd_se_a(maker):
    descriptor = maker.se_a((3, 6, 6, 5), 2, timestep=True, env_protection=0.05)
    return maker.model(descriptor, {"neuron": (10, 20, 3)})


@pytest.fixture(scope="module", params=[None, odd_se_a], ids=["example", "odd_se_a"])
def path(request, tmp_path_factory):
    if request.param is None:
        return EXAMPLE
    tree = request.param(Maker(activation="gelu"))
    return write(tree, tmp_path_factory.mktemp("model") / "model.dp")


@pytest.fixture(scope="module", params=["fused", "reference"])
def dp(request, path):
    return DP(path, engine=request.param)


class TestLiftedModels(Physics):
    pass
