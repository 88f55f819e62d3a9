"""Which of the stored cases a `.dp` file can express, and how tests save them."""

import warnings

import torch
from dprun._saving.checked import save_checked
from dprun.formats import ModelFile

# The cases that it cannot express, each with the words of its error.
_FADE = "smooth_type_embedding is that of TensorFlow"
_JOINED = "slots for each type with another model or a pair table"
INEXPRESSIBLE = {
    "compressed_se_atten_v2_tf": _FADE,
    "sse-atten-v2": _FADE,
    "tf_attention": _FADE,
    "tf_compressed": _FADE,
    "linear_tf": _JOINED,
    "tf_pair_table": _JOINED,
    "zbl_tf": _JOINED,
    "compressed_se_e3": "se_e3 has only compressed tables",
    "tf_hybrid": "se_e2_r is two-sided",
    "tf_radial": "se_e2_r is two-sided",
    "dplr": "DPLR model",
    "tf_dplr": "DPLR model",
    "pt_population": "gives a population",
    "tf_spin": "spins of TensorFlow",
}


def precision_kept(path, **options):
    """Return the precision in which a saved file can agree with a model.

    PyTorch's DPA-4 rounds one cutoff to float32, and the backend that reads a `.dp` does not.
    """
    model = ModelFile(path, **options).lift()
    descriptor = model.descriptors[0]
    if descriptor.name == "dpa4" and descriptor.envelope.cutoff != descriptor.rcut:
        return "float32"
    return model.info.network_precision


def convert(case, path):
    """Save a case as `dprun convert` does, and return the frames on which the file must agree."""
    model = ModelFile(case.path, **case.options).lift()
    with warnings.catch_warnings(record=True, action="always") as caught:
        save_checked(model, path, elements=None, source=case.path)

    # A graph with several types chooses among too many neighbours otherwise than a .dp does.
    chooses_otherwise = case.is_a(".pb") and any(len(each.sel) > 1 for each in model.selections)
    warned = any("more neighbours than all of sel" in str(warning.message) for warning in caught)
    assert warned == chooses_otherwise
    return [name for name in case.frames() if not (chooses_otherwise and name == "overflow")]


def shake(module):
    """Change every weight by itself, as training does."""
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += 0.02 * torch.randn_like(parameter)
    return module
