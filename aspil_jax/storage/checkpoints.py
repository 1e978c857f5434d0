"""A workdir's snapshots: its revisions, those that were undone, and the rolling one in a stage.

Each change to what a reader sees is one rename, so a kill at any moment leaves a whole state.
"""

import contextlib
import dataclasses
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from aspil_jax.data.images import keys_of
from aspil_jax.errors import InputError
from aspil_jax.heads.ridge import Fit
from aspil_jax.models.encoders.encoder import Encoder
from aspil_jax.storage import basis_file, encoder_file, migrations
from aspil_jax.storage.row_pool import RowPool
from aspil_jax.storage.snapshot_format import packed, row_numbers, unpacked
from aspil_jax.storage.snapshots import HeadSnapshot, RollingSnapshot, TaskLog, TaskSnapshot
from aspil_jax.storage.store import Record, SnapshotStore


class Checkpoints:
    def __init__(self, workdir: Path) -> None:
        self._folder = workdir.absolute() / "checkpoints"
        self._finished = SnapshotStore(self._folder / "tasks")
        self._undone = SnapshotStore(self._folder / "undone")
        self._rolling = SnapshotStore(self._folder / "rolling", keep=1)
        self._pool, self._basis_file = RowPool(self._folder / "rows"), self._folder / "head.npz"
        self.feature_cache = self._folder / "features"
        self._encoders: dict[str, Encoder] = {}
        self._fit_on_disk: Fit | None = None

    def revisions(self) -> list[int]:
        """Returns the finished snapshots' numbers, which are their tasks' until the first edit."""
        return self._finished.numbers()

    def task_of(self, revision: int) -> int:
        """Returns a revision's task, or for a damaged one the latest that it can be."""
        with contextlib.suppress(InputError, KeyError):
            return len(self._finished.record(revision)["results"]["task_sizes"])
        return revision

    def is_empty(self) -> bool:
        """Returns whether there is nothing to go on from, as after an older rolling one alone."""
        if (revisions := self.revisions()) or not (numbers := self._rolling.numbers()):
            return not revisions
        with contextlib.suppress(InputError):  # a damaged one is reported when it is loaded
            return not migrations.is_current(self._rolling.record(numbers[-1]))
        return False

    def began_in_an_older_format(self) -> bool:
        for revision in self.revisions():
            with contextlib.suppress(InputError, KeyError):
                return migrations.began_in_an_older_format(self._finished.record(revision))
        return False

    def require_usable_path(self) -> None:
        # Orbax reads its own path as a glob pattern, and would save snapshots that cannot load.
        if "[" in (path := str(self._folder.parent)):
            raise InputError(
                f"Orbax cannot save under a path with '[' in it, as {path} has. "
                "Choose another --workdir."
            )

    def save_task(self, snapshot: TaskSnapshot) -> None:
        stands_alone = snapshot.command == "train"
        arrays, record = packed(snapshot, None if stands_alone else self._pool)
        if not stands_alone:
            self.keep_head_of(snapshot)
        if encoder := snapshot.encoder:
            file = self._folder / f"encoder-{encoder.digest}.safetensors"
            record |= {"encoder": encoder.digest, "encoder_file": file.name}
            if snapshot.revision == 1 or not file.exists():
                encoder_file.write(file, encoder)
        self._finished.save(snapshot.revision, arrays, record)
        self.discard_rolling()
        if not stands_alone:  # its features are now in the pool
            self._discard(self.feature_cache)

    def keep_head_of(self, snapshot: TaskSnapshot) -> None:
        """Stores what lets `snapshot` load without solving its head."""
        basis = snapshot.with_head.basis if isinstance(snapshot, HeadSnapshot) else None
        if basis and basis.fit is not self._fit_on_disk:
            basis_file.write(self._basis_file, basis)
            self._fit_on_disk = basis.fit

    def results_of(self, revision: int) -> Record:
        return migrations.current_results(self._finished.record(revision)["results"])

    def load_task(self, revision: int) -> TaskSnapshot:
        return self._snapshot(*self._finished.load(revision))

    def set_aside(self, revision: int) -> None:
        """Moves the newest revision among the undone ones, marked with the one that it followed."""
        place = 1 + max((place for place, _ in self._undone_names()), default=0)
        name = f"{place}-after-{self._mark_of(revision - 1)}"
        self._undone.folder.mkdir(exist_ok=True)
        (self._finished.folder / str(revision)).rename(self._undone.folder / name)

    def load_undone(self) -> tuple[TaskSnapshot, str] | None:
        """Returns the snapshot that was last undone from the newest revision, and its name."""
        ending = f"-after-{self._mark_of(max(self.revisions(), default=0))}"
        names = [name for _, name in self._undone_names() if name.endswith(ending)]
        return (self._snapshot(*self._undone.load(names[-1])), names[-1]) if names else None

    def take_back(self, name: str, revision: int) -> None:
        self._finished.folder.mkdir(exist_ok=True)
        (self._undone.folder / name).rename(self._finished.folder / str(revision))

    def count_undone(self) -> int:
        return len(self._undone_names())

    def prune(self, revisions: list[int], newest: TaskSnapshot) -> None:
        """Deletes `revisions`, every undone one, and all that the others do not need."""
        others = [self._finished.load(n)[0] for n in self.revisions() if n not in revisions]
        numbered = [self._finished.folder / str(revision) for revision in revisions]
        half_saved = self._finished.folder.glob("*.orbax-checkpoint-tmp*")
        for folder in (self._undone.folder, self.feature_cache, *numbered, *half_saved):
            self._discard(folder)
        for draft in list(self._folder.rglob(".draft-*")):
            draft.unlink()
        self._pool.keep_only({number for arrays in others for number in row_numbers(arrays)})
        basis = newest.basis if isinstance(newest, HeadSnapshot) else None
        if not basis or not np.isin(basis.fit.keys, keys_of(newest.memory.images)).all():
            self._basis_file.unlink(missing_ok=True)
            if isinstance(newest, HeadSnapshot):
                self.keep_head_of(dataclasses.replace(newest, basis=None))
        digests = {self._finished.record(kept).get("encoder") for kept in self.revisions()}
        for file in self._folder.glob("*encoder-*.safetensors"):
            if file.stem.removeprefix("encoder-") not in digests:
                file.unlink()

    def save_rolling(self, snapshot: RollingSnapshot) -> None:
        record = {
            "task": snapshot.task,
            "stage": snapshot.stage,
            **dataclasses.asdict(snapshot.log),
        }
        self._rolling.save(max(self._rolling.numbers(), default=0) + 1, snapshot.arrays, record)

    def load_rolling(self, task: int) -> RollingSnapshot | None:
        """Returns the rolling snapshot of `task`, or None. An older format's cannot be resumed."""
        if not (numbers := self._rolling.numbers()):
            return None
        arrays, record = self._rolling.load(numbers[-1])
        if record["task"] != task or not migrations.is_current(record):
            return None
        log = TaskLog(record["seconds"], record["diagnoses"])
        return RollingSnapshot(task, record["stage"], log, arrays)

    @contextlib.contextmanager
    def beginning(self, task: int) -> Iterator[None]:
        """Marks `task` as begun while `learn` reads its images, for an `undo` after a kill."""
        if self.is_claimed(task):
            yield
            return
        self._rolling.folder.mkdir(parents=True, exist_ok=True)
        (claim := self._rolling.folder / f"claim-{task}-reading").touch()
        try:
            yield
        except Exception:  # bad input changes nothing, whereas Ctrl-C leaves the mark
            claim.unlink(missing_ok=True)
            raise
        claim.unlink(missing_ok=True)

    def claim_rolling(self, task: int, fingerprint: str) -> None:
        """Claims the rolling snapshot for a `learn` call, and discards one left by another call.

        Two calls are the same if they have the same task and fingerprint.
        """
        claim = self._rolling.folder / f"claim-{task}-{fingerprint}"
        if not claim.exists():
            self.discard_rolling()
            self._rolling.folder.mkdir(parents=True)
            claim.touch()

    def is_claimed(self, task: int) -> bool:
        """Returns whether a `learn` call began `task` and did not finish it."""
        return any(self._rolling.folder.glob(f"claim-{task}-*"))

    def discard_rolling(self) -> None:
        self._discard(self._rolling.folder)

    def _snapshot(self, arrays: dict, record: Record) -> TaskSnapshot:
        arrays, record = migrations.current_task(arrays, record)
        if (digest := record.get("encoder")) and digest not in self._encoders:
            self._encoders[digest] = encoder_file.read(
                self._folder / record["encoder_file"], digest
            )
        snapshot = unpacked(arrays, record, self._encoders[digest] if digest else None, self._pool)
        if not isinstance(snapshot, HeadSnapshot) or not snapshot.settings:
            return snapshot
        basis = basis_file.read(self._basis_file)
        self._fit_on_disk = basis.fit if basis else None
        return dataclasses.replace(snapshot, basis=basis)

    def _mark_of(self, revision: int) -> int:
        return self._finished.record(revision).get("checksum", 0) if revision else 0

    def _undone_names(self) -> list[tuple[int, str]]:
        places = (
            (path.name.partition("-")[0], path.name) for path in self._undone.folder.glob("*")
        )
        return sorted((int(place), name) for place, name in places if place.isdecimal())

    def _discard(self, folder: Path) -> None:
        # Renamed first: a kill in the middle of deleting must not leave half a snapshot in view.
        discarded = self._folder / "discarded"
        shutil.rmtree(discarded, ignore_errors=True)
        if folder.exists():
            shutil.rmtree(folder.rename(discarded))
