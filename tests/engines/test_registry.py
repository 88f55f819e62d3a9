"""The registry: what each entry says that it can run, and what `auto` makes of that."""

import pytest
from dprun import DeepPot, DprunError
from dprun._base.options import ENGINE_NAMES, resolve_options
from dprun.engines import registry
from dprun.engines.choice import candidates, examine
from dprun.formats import ModelFile
from support.cases import ATTENTION, DPA3
from support.models import KINDS, Maker
from support.structures import EXAMPLE


def tried(path, **options):
    """Return the name and the device of each entry that would be tried, in order."""
    options = resolve_options(options)
    found = candidates(examine(ModelFile(path), options), options)
    return [f"{entry.name} {entry.device}" for entry in found]


def test_the_option_has_the_names_of_the_entries():
    assert {entry.name for entry in registry.ENTRIES} == set(ENGINE_NAMES)


@pytest.mark.parametrize(
    ("path", "device", "expected"),
    [
        (EXAMPLE, "cpu", ["fused cpu"]),
        (EXAMPLE, "auto", ["fused cuda", "fused cpu"]),
        (EXAMPLE, "cuda", ["fused cuda", "reference cuda"]),
        (DPA3, "cpu", ["fused cpu"]),
        (DPA3, "auto", ["fused cuda", "fused cpu"]),
        (ATTENTION, "cuda", ["fused cuda", "reference cuda"]),
    ],
)
def test_the_order_of_auto(path, device, expected, emulated_gpu):
    assert tried(path, device=device) == expected


def test_every_local_model_has_the_fused_engine_on_a_gpu(model_file, emulated_gpu):
    for make in KINDS.values():
        assert tried(model_file(make(Maker())), device="auto") == ["fused cuda", "fused cpu"]


def test_without_torch_only_local_models_run_on_a_gpu(emulated_gpu, monkeypatch):
    monkeypatch.setattr(registry, "find_spec", lambda package: None)
    assert tried(EXAMPLE, device="cuda") == ["fused cuda"]
    assert tried(EXAMPLE, device="auto") == ["fused cuda", "fused cpu"]
    source = registry.Source(ModelFile(DPA3), ModelFile(DPA3).lift())
    assert registry.why_not(source, "fused", "cuda") == 'it needs torch: pip install "dprun[cuda]"'


def test_without_torch_a_graph_with_attention_is_still_fused(monkeypatch):
    monkeypatch.setattr(registry, "find_spec", lambda package: None)
    assert DeepPot(ATTENTION).engine == "fused"


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        (DPA3, {"engine": "exported"}, "the exported engine cannot run .*: it holds only weights"),
        (DPA3.with_suffix(".pth"), {"engine": "exported"}, "it holds only weights"),
        (
            EXAMPLE,
            {"engine": "exported", "device": "cuda"},
            "cannot run on cuda: .* only on the CPU",
        ),
    ],
)
def test_a_refusal_has_the_registrys_reason(path, options, message, emulated_gpu):
    with pytest.raises(DprunError, match=message):
        DeepPot(path, **options)


def test_a_new_engine_is_one_entry(monkeypatch):
    (reference,) = registry.entries("reference", "cpu")
    for_copper = registry.Entry(
        name="fused",
        device="cpu",
        scope=registry.Scope("copper models", lambda source: "Cu" in source.lifted.type_map),
        open=reference.open,
    )
    monkeypatch.setattr(registry, "ENTRIES", (for_copper, *registry.ENTRIES))
    assert DeepPot(EXAMPLE).engine == "reference"
