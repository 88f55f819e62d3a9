"""Models that are saved as `.dp` files: as they were loaded, after training, and cut down."""

from dataclasses import replace

import dprun.torch
import numpy as np
import pytest
import torch
from ase import Atoms
from ase.data import chemical_symbols
from dprun import DeepPot, DprunError, DprunWarning
from dprun.formats import ModelFile
from saving.saved_cases import INEXPRESSIBLE, convert, precision_kept, shake
from support.cases import ATTENTION, DPA3, FIXTURES, cases, long_if
from support.models import KINDS, Maker
from support.structures import EXAMPLE, alloy, evaluate, only
from support.tolerances import assert_agree

pytestmark = pytest.mark.filterwarnings(
    "ignore:an atom has:dprun.DprunWarning",
    "ignore:this compressed se_e3:dprun.DprunWarning",
    "ignore:.*differs from its source where:dprun.DprunWarning",
)
LIFTED = cases("se_e2_a local dpa", ".pth .pt .pb .dp .yaml .pt2 .pte")
TRAINABLE = [
    case
    for case in cases(None, ".pth .pt .pb", shared=False)
    if case.path.parent.name not in INEXPRESSIBLE and case.path.name == case.facts["files"][0]
]


def is_published(case):
    return case.path.parent.parent.name == "wild"


def parameters_for(pot, atoms):
    """Put the parameters that a model takes into a structure, and return them by name."""
    parameters = {}
    if n_fparam := pot.get_dim_fparam():
        parameters["fparam"] = np.full(n_fparam, 1.3)
    if n_aparam := pot.get_dim_aparam():
        parameters["aparam"] = np.full((len(atoms), n_aparam), 1.6)
    atoms.info |= parameters
    return parameters


def assert_is_saved_as_it_is(module, path, atoms, precision="float64", **options):
    dprun.torch.save(module, path, **options)
    pot = DeepPot(path)
    parameters = parameters_for(pot, atoms)
    energy, forces = module.energy_and_forces(*module.inputs(atoms))
    want = {"energy": energy.item(), "forces": forces.detach().numpy()}
    assert_agree(evaluate(pot, atoms, **parameters), want, precision)


@pytest.mark.parametrize("case", long_if(is_published, LIFTED), ids=str)
def test_a_saved_file_gives_the_stored_results(case, tmp_path):
    saved = tmp_path / "saved.dp"
    if problem := INEXPRESSIBLE.get(case.path.parent.name):
        with pytest.raises(DprunError, match=f"cannot express.*{problem}"):
            convert(case, saved)
        assert not list(tmp_path.iterdir())
        return

    frames = convert(case, saved)
    case.check(DeepPot(saved, engine="fused"), precision_kept(case.path, **case.options), frames)


@pytest.mark.parametrize("case", TRAINABLE, ids=str)
def test_changed_weights_are_saved(case, tmp_path):
    module = shake(dprun.torch.load(case.path))
    assert_is_saved_as_it_is(module, tmp_path / "new.dp", alloy(1), precision_kept(case.path))


@pytest.mark.parametrize("kind", KINDS)
def test_changed_weights_of_each_local_kind_are_saved(kind, tmp_path, model_file):
    module = dprun.torch.load(model_file(KINDS[kind](Maker())))
    assert_is_saved_as_it_is(shake(module), tmp_path / "new.dp", alloy(1))


@pytest.mark.parametrize("name", ["pt_dpa2", "pt_dpa2_stripped"])
def test_dpa2_layers_that_keep_a_part_of_the_features_are_saved(name, tmp_path):
    model = ModelFile(FIXTURES / name / "model.pt").lift()
    (term,) = model.terms
    (descriptor,) = term.descriptors
    layers = tuple(
        (replace(nodes, keep=0.6), edges and replace(edges, keep=0.7, keep_directions=0.8))
        for nodes, edges in descriptor.layers
    )
    term = replace(term, descriptors=(replace(descriptor, layers=layers),))
    module = dprun.torch.Model(replace(model, terms=(term,)), torch.float64)
    assert_is_saved_as_it_is(shake(module), tmp_path / "new.dp", alloy(1))


def test_dpa3_with_fixed_factors_is_saved_until_they_change(tmp_path):
    state = torch.load(DPA3)
    weights = state["model"]
    weights["_extra_state"]["model_params"]["descriptor"]["repflow"]["update_style"] = "res_avg"
    state["model"] = {name: value for name, value in weights.items() if "_residual" not in name}
    torch.save(state, tmp_path / "average.pt")
    module = dprun.torch.load(tmp_path / "average.pt")
    assert_is_saved_as_it_is(module, tmp_path / "new.dp", alloy(1))
    with pytest.raises(DprunError, match=r"res_avg.*timestep"):
        dprun.torch.save(shake(module), tmp_path / "new.dp")


@pytest.mark.parametrize("mode", ["concat", "strip"])
def test_a_model_of_many_elements_that_was_trained_on_two(mode, tmp_path, model_file):
    maker = Maker(types=chemical_symbols[1:91])
    source = model_file(maker.model(maker.se_atten(mode=mode)))
    module = dprun.torch.load(source)
    atoms = alloy(1)
    assert_is_saved_as_it_is(module, tmp_path / "all.dp", atoms)

    optimiser = torch.optim.Adam(module.parameters(), lr=0.01)
    module(*module.inputs(atoms)).sum().backward()
    optimiser.step()
    assert_is_saved_as_it_is(module, tmp_path / "two.dp", atoms, elements=["Au", "Cu"])
    assert DeepPot(tmp_path / "two.dp").get_type_map() == ["Au", "Cu"]
    assert (tmp_path / "two.dp").stat().st_size < (tmp_path / "all.dp").stat().st_size / 2

    if mode == "concat":
        assert_is_saved_as_it_is(module, tmp_path / "all.dp", atoms)
    else:
        with pytest.raises(DprunError, match="Save only the elements that you need"):
            dprun.torch.save(module, tmp_path / "all.dp")


def has_shared_slots(case):
    selections = ModelFile(case.path).lift().selections
    return not any(selection.by_type for selection in selections)


@pytest.mark.parametrize("case", list(filter(has_shared_slots, TRAINABLE)), ids=str)
@pytest.mark.parametrize("elements", [["Au"], ["Au", "Cu"]], ids=",".join)
def test_some_elements_give_what_they_gave_among_all(case, elements, tmp_path):
    dprun.torch.save(dprun.torch.load(case.path), tmp_path / "some.dp", elements=elements)
    whole = DeepPot(case.path)
    atoms = alloy(1, elements=elements)
    parameters = parameters_for(whole, atoms)
    got = evaluate(DeepPot(tmp_path / "some.dp"), atoms, **parameters)
    assert_agree(got, only(evaluate(whole, atoms, **parameters)), precision_kept(case.path))


@pytest.mark.parametrize(
    ("path", "elements", "message"),
    [
        (DPA3, ["Ag"], "no element Ag; it has Cu Au"),
        (DPA3, ["Cu", "Cu"], "Cu is listed twice"),
        (DPA3, [], "at least one name"),
        (DPA3, "Cu", "must be a list"),
        (EXAMPLE, ["Cu"], "slots for each element"),
    ],
)
def test_bad_elements_are_refused(path, elements, message, tmp_path):
    with pytest.raises(DprunError, match=message):
        dprun.torch.save(dprun.torch.load(path), tmp_path / "x.dp", elements=elements)
    assert not list(tmp_path.iterdir())


def test_a_graph_with_few_slots_is_saved(tmp_path):
    """The structure on which a saved file is checked has more neighbours than these."""
    model = ModelFile(EXAMPLE).lift()
    (term,) = model.terms
    (descriptor,) = term.descriptors
    selection = replace(descriptor.environment.selection, sel=(2, 1))
    environment = replace(descriptor.environment, selection=selection)
    descriptor = replace(descriptor, environment=environment, normaliser=3)
    term = replace(term, descriptors=(descriptor,))
    module = dprun.torch.Model(replace(model, terms=(term,)), torch.float64)
    with pytest.warns(DprunWarning, match="more neighbours than all of sel"):
        dprun.torch.save(module, tmp_path / "few.dp")

    atoms = Atoms("CuAu", [[0, 0, 0], [2.5, 0, 0]])
    want = {"atom_energy": module(*module.inputs(atoms)).detach().numpy()}
    assert_agree(evaluate(DeepPot(tmp_path / "few.dp"), atoms), want, "float64", len(atoms))


@pytest.mark.parametrize("name", ["x.pb", "x.pth", "x.PT", "x.yaml", "x.savedmodel"])
def test_the_name_of_another_format_is_refused(name, tmp_path, model_file):
    with pytest.raises(DprunError, match=r"name the file \*\.dp"):
        dprun.torch.save(dprun.torch.load(model_file(Maker().model())), tmp_path / name)
    assert not (tmp_path / name).exists()


@pytest.mark.parametrize("name", ["x", "x.h5"])
def test_a_name_that_deepmd_does_not_know_gets_a_warning(name, tmp_path, model_file):
    with pytest.warns(DprunWarning, match=r"only under a name \*\.dp"):
        dprun.torch.save(dprun.torch.load(model_file(Maker().model())), tmp_path / name)
    assert DeepPot(tmp_path / name).get_type_map() == ["Cu", "Au"]


def test_nothing_is_lost_when_saving_fails(tmp_path, model_file):
    source = model_file(Maker().model())
    unsupported = ATTENTION
    target = tmp_path / "kept.dp"
    target.write_text("precious")
    model = dprun.torch.load(source)

    with pytest.raises(DprunError, match="is an input"):
        dprun.torch.save(model, source)
    with pytest.raises(DprunError, match="cannot express"):
        dprun.torch.save(dprun.torch.load(unsupported), target)
    model.energies.terms[0].descriptors[0].environment.std *= 2  # It is no weight, so is not saved.
    with pytest.raises(DprunError, match="would differ from the model"):
        dprun.torch.save(model, target)

    assert target.read_text() == "precious"
    assert set(tmp_path.iterdir()) == {source, target}
