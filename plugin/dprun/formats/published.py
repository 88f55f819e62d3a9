"""The published models that DeePMD-kit 3.2.0 knows by name, and how they are fetched."""

import difflib
import hashlib
import os
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from .._base.errors import DprunError, InputError


class Published(NamedTuple):
    """A file on the Hugging Face Hub."""

    repository: str
    file: str
    sha256: str


MODELS = {
    "DPA-3.3-1M": Published(
        "deepmodelingcommunity/DPA-3.3-1M",
        "DPA-3.3-1M.pt",
        "36fe440c111108d60cda54aa7d3fccac743794de25abef4d49564b9fb896a55b",
    ),
    "DPA-3.2-5M": Published(
        "deepmodelingcommunity/DPA-3.2-5M",
        "DPA-3.2-5M.pt",
        "876354744aeaae17b2639a6a690514470273784f2b4836280850f50cbb799165",
    ),
    "DPA-3.1-3M": Published(
        "deepmodelingcommunity/DPA-3.1-3M",
        "DPA-3.1-3M.pt",
        "86dd3a804d78ca5d203ebf98747e8f16dff9713ba8950097ceb760b161e19907",
    ),
    "DPA-2.4-7M": Published(
        "deepmodelingcommunity/DPA-2.4-7M",
        "DPA-2.4-7M-patched-mt.pt",
        "904eb5560af9ff644347dedd3ebf1e9c97929d02ee37ce3cbe895de3df711198",
    ),
    "DPA3-Omol-Large": Published(
        "deepmodelingcommunity/DPA3-Omol-Large",
        "DPA3-Omol-Large.pt",
        "dc4d252b31450b41eb3546cc48f640ad0831c0b5d069ce27d996e0ff58fc037a",
    ),
    "DPA4-Nano-OMat24-v20260805": Published(
        "deepmodelingcommunity/DPA4-OMat24",
        "DPA4-Nano-OMat24-v20260805.pt",
        "ded047546c2b44a50e2c850680d77279e2bf3e107c10f1c2fe39a5c344e693f6",
    ),
    "DPA4-Mini-OMat24-v20260805": Published(
        "deepmodelingcommunity/DPA4-OMat24",
        "DPA4-Mini-OMat24-v20260805.pt",
        "13edeea63448c0f8a0b38e08fd8ba196fb1e2fad5f12486b1cd23320829da268",
    ),
    "DPA4-Neo-OMat24-v20260805": Published(
        "deepmodelingcommunity/DPA4-OMat24",
        "DPA4-Neo-OMat24-v20260805.pt",
        "fd7f34ae28f921201e4a0328ddf56179892752084f8363e7796038201471c989",
    ),
    "DPA4-Air-OMat24-v20260805": Published(
        "deepmodelingcommunity/DPA4-OMat24",
        "DPA4-Air-OMat24-v20260805.pt",
        "7ac5fb696fc057229ceebc33f31f7a96b2f3616ac5b63a512acd1848f2d41a09",
    ),
    "DPA4-Plus-OMat24-v20260805": Published(
        "deepmodelingcommunity/DPA4-OMat24",
        "DPA4-Plus-OMat24-v20260805.pt",
        "6820a320dc241a4002e6c257ad21983950df178b1f80271a6e6af199adb18567",
    ),
}


def path_of(model: str | os.PathLike[str]) -> Path:
    """Return the file that a user means by a path or a name. A file on the disk comes first."""
    path = Path(os.path.expanduser(model))
    if not os.path.lexists(path):
        if name := _name_like(os.fspath(model), likeness=1):
            return fetch(name)
        if name := _name_like(os.fspath(model), likeness=0.8):
            raise DprunError(
                f"the model file {path.absolute()} does not exist. Is the published model {name} "
                "meant?"
            )
    return path.absolute()


def fetch(word: str) -> Path:
    """Return the file of a name, which is downloaded unless the cache has a sound copy."""
    name = _name_like(word, likeness=1)
    if name is None:
        raise InputError(f"no published model is called {word}; there are {', '.join(MODELS)}")
    model = MODELS[name]
    if path := cached(name):
        if _sha256(path) == model.sha256:
            return path
        _remove_from_cache(path)

    hub = _hub()
    try:
        path = Path(hub.hf_hub_download(model.repository, model.file)).absolute()
    except Exception as error:  # Its errors are those of an HTTP client, which differs by release.
        raise DprunError(
            f"cannot download {name} from {model.repository}: {error.__cause__ or error}. With no "
            f"network here, run `dprun models fetch {name}` on a machine that has one"
        ) from error
    if (digest := _sha256(path)) != model.sha256:
        _remove_from_cache(path)
        raise DprunError(
            f"the download of {name} has the checksum {digest} and not {model.sha256}, so it has "
            "been deleted. It was damaged on its way, or its publishers have changed it"
        )
    return path


def cached(name: str) -> Path | None:
    """Return the cache's copy of a model, if it has one. The copy is not checked."""
    model = MODELS[name]
    path = _hub().try_to_load_from_cache(model.repository, model.file)
    return Path(path).absolute() if isinstance(path, str) else None


def _name_like(word: str, likeness: float) -> str | None:
    """Return the nearest name in any letter case, if it is at least so alike. 1 means equal."""
    names = {name.lower(): name for name in MODELS}
    matches = difflib.get_close_matches(word.lower(), names, n=1, cutoff=likeness)
    return names[matches[0]] if matches else None


def _hub() -> ModuleType:
    import huggingface_hub  # This is slow to import.

    return huggingface_hub


def _sha256(path: Path) -> str:
    with path.open("rb") as contents:
        return hashlib.file_digest(contents, "sha256").hexdigest()


def _remove_from_cache(path: Path) -> None:
    """Remove a name in the cache, and the contents to which it is a link."""
    path.resolve().unlink(missing_ok=True)
    path.unlink(missing_ok=True)
