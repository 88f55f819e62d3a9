import pytest
from models import Maker, write
from physics import Physics
from structures import EXAMPLE

from dprun import DP


def odd_se_a(maker):
    descriptor = maker.se_a((3, 6, 6, 5), 2, timestep=True, env_protection=0.05)
    return maker.model(descriptor, {"neuron": (10, 20, 3)})


@pytest.fixture(scope="module", params=["fused", "reference"])
def engine(request):
    return request.param


class TestExampleModel(Physics):
    @pytest.fixture(scope="class")
    def dp(self, engine):
        return DP(EXAMPLE, engine=engine)


class TestRandomModels(Physics):
    @pytest.fixture(scope="class", params=[odd_se_a])
    def dp(self, request, engine, tmp_path_factory):
        tree = request.param(Maker(activation="gelu"))
        return DP(write(tree, tmp_path_factory.mktemp("model") / "model.dp"), engine=engine)
