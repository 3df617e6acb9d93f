"""Find an encoder's files, by hub name or local folder."""

from contextlib import suppress
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError

from ..errors import ModelError

# Settings, vocabularies and safetensors: nothing that is executed or unpickled.
_NEEDED = ("*.json", "*.txt", "*.model", "*.safetensors")


def encoder_folder(name: str, base: Path) -> Path:
    """`name` as a folder under `base`, else the hub's copy, which is downloaded only once."""
    folder = base / Path(name).expanduser()
    if not folder.is_dir():
        folder = _from_hub(name)
    if not any(folder.glob("*.safetensors")):
        raise ModelError(f"The encoder {name!r} has no .safetensors weights. Choose one that has.")
    return folder


def encoder_files(folder: Path) -> list[Path]:
    return sorted(path for pattern in _NEEDED for path in folder.rglob(pattern))


def _from_hub(name: str) -> Path:
    patterns = list(_NEEDED)
    try:
        with suppress(LocalEntryNotFoundError):
            return Path(snapshot_download(name, allow_patterns=patterns, local_files_only=True))
        return Path(snapshot_download(name, allow_patterns=patterns))
    except (OSError, ValueError) as error:
        raise ModelError(
            f"The encoder {name!r} is no folder, and the Hugging Face hub did not give it: "
            f"{str(error).splitlines()[0]} Check the name and the network, or name a local folder."
        ) from error
