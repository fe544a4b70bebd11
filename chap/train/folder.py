"""A run's folder. Each file is written whole or not at all."""

import csv
import io
import json
import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from chap.errors import TrainingError
from chap.files import replacing, write_text
from chap.parser import storage
from chap.train.recipe import Recipe

RECIPE, VERSIONS, CURVES = "recipe.json", "versions.json", "curves.csv"
CHECKPOINT, RESULTS = "checkpoint.pt", "results.json"
PREDICTIONS = {"dev": "dev.predicted.txt", "test": "test.predicted.txt"}
_WRITTEN = (*storage.FILES, VERSIONS, CURVES, CHECKPOINT, RESULTS, *PREDICTIONS.values())
_LIBRARIES = {
    "chap-parser",
    "lightning-fabric",
    "numpy",
    "penman",
    "scipy",
    "tokenizers",
    "torch",
    "transformers",
}


class RunFolder:
    """A folder that is new, or holds an unfinished run of the same recipe. Any other is refused."""

    def __init__(self, path: Path, recipe: Recipe) -> None:
        self.path, self._recipe = path, recipe.model_dump_json(indent=1)
        self._require_usable()

    def _require_usable(self) -> None:
        path = self.path
        if path.exists() and not path.is_dir():
            raise TrainingError(f"{path} is a file; the output must be a folder")
        if not (path / RECIPE).exists():
            if found := [name for name in _WRITTEN if (path / name).exists()]:
                raise TrainingError(
                    f"{path} already holds {found[0]}, which would be lost; choose another folder"
                )
        elif (path / RESULTS).exists():
            raise TrainingError(f"{path} holds a finished run; choose another folder, or delete this one")
        elif (path / RECIPE).read_bytes() != self._recipe.encode() and self._has_progress:
            raise TrainingError(
                f"{path} holds a run of another recipe (see its {RECIPE}); choose another folder"
            )

    @property
    def _has_progress(self) -> bool:
        return (self.path / CHECKPOINT).exists() or (self.path / storage.WEIGHTS).exists()

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep any second run out, and record the recipe and the versions."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock", timeout=0).acquire()
        except Timeout:
            raise TrainingError(f"another process is training in {self.path}") from None
        except OSError as error:
            raise TrainingError(f"cannot write in {self.path}: {error.strerror}") from None
        with lock:
            self._require_usable()  # again, as another run may have come and gone
            write_text(self.path / RECIPE, self._recipe)
            versions = {
                name: each.version for each in distributions() if (name := each.name.lower()) in _LIBRARIES
            }
            versions["python"] = platform.python_version()
            write_text(self.path / VERSIONS, json.dumps(versions, indent=1, sort_keys=True))
            yield

    def checkpoint(self) -> dict[str, Any] | None:
        """The latest checkpoint, if there is one."""
        if not (path := self.path / CHECKPOINT).exists():
            return None
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:  # a cut file fails in many ways
            raise TrainingError(f"{path} is damaged; delete it to start again") from error

    def save(self, checkpoint: Mapping[str, Any], curves: Sequence[Mapping[str, float]]) -> None:
        """Replace the checkpoint, and the curves that lead up to it."""
        with replacing(self.path / CHECKPOINT) as draft:
            try:
                torch.save(checkpoint, draft)
            except RuntimeError as error:
                raise OSError("the disk may be full") from error
        table = csv.DictWriter(text := io.StringIO(), ["step", "rate", "loss", "dev"], lineterminator="\n")
        table.writeheader()
        table.writerows(curves)
        write_text(self.path / CURVES, text.getvalue())

    def finish(self, results: Mapping[str, Any], predictions: Mapping[str, str]) -> None:
        """Write the results, which mark the run as finished, and drop the checkpoint."""
        for split, text in predictions.items():
            write_text(self.path / PREDICTIONS[split], text)
        write_text(self.path / RESULTS, json.dumps(results, indent=1))
        (self.path / CHECKPOINT).unlink()
