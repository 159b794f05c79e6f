"""Save and load models and proofs."""

import os
from pathlib import Path
from typing import Any

from linsep import __version__
from linsep.certificates.separation.result import Separability
from linsep.store.archive import ArchiveReader, write_archive
from linsep.store.atomic import atomic_file
from linsep.store.checks import check_chain, require
from linsep.store.decode import Decoder
from linsep.store.encode import Encoder
from linsep.store.steps import split_steps

# Raised only when an older release could not read the file. Every older version stays readable.
FORMAT_VERSION = 1


class _NewerFormat(ValueError):
    pass


def save(model_or_proof: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model or a separability proof to one file, whole or not at all.

    The model is a linsep estimator, alone or after `TableEncoder`, `StandardScaler` and
    `PolynomialFeatures` in a `Pipeline`. The file holds data and no code.
    """
    if not isinstance(model_or_proof, Separability):
        split_steps(model_or_proof)
    encoder = Encoder()
    content = encoder.encode(model_or_proof, "The model")
    try:
        _rebuild(content, Decoder(encoder.arrays.__getitem__))
    except (ValueError, LookupError) as error:
        raise ValueError(
            f"This model would not load again, so it was not saved: {error}."
        ) from None
    manifest = {
        "format": "linsep",
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "content": content,
    }
    with atomic_file(path) as file:
        write_archive(file, manifest, encoder.arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` or the command line wrote. No code in the file can run."""
    with Path(path).expanduser().open("rb") as file:
        try:
            archive = ArchiveReader(file)
            return _rebuild(_content(archive.manifest()), Decoder(archive.array))
        except _NewerFormat as error:
            raise ValueError(f"{os.fspath(path)} {error}") from None
        except Exception as error:  # Damage shows as a dozen types, from zipfile to NumPy.
            reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise ValueError(
                f"{os.fspath(path)} is damaged or is not a linsep model file "
                f"({reason[:200].rstrip('.') or 'it ends early'}). Copy it or fit it again."
            ) from error


def _content(manifest: Any) -> Any:
    require(isinstance(manifest, dict) and manifest.get("format") == "linsep", "the manifest")
    version = manifest["format_version"]
    require(type(version) is int and version >= 1, "format_version")
    if version > FORMAT_VERSION:
        raise _NewerFormat(
            f"has format version {version}, and linsep {__version__} reads up to "
            f"{FORMAT_VERSION}. Upgrade linsep to open it."
        )
    return manifest["content"]


def _rebuild(content: Any, decoder: Decoder) -> Any:
    rebuilt = decoder.decode(content)
    if not isinstance(rebuilt, Separability):
        check_chain(rebuilt)
    return rebuilt
