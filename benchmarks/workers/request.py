"""What a job's process is told, and what it answers."""

import dataclasses
import zlib
from pathlib import Path

Figures = dict[str, float]
Rows = dict[str, Figures]  # by the row's name after the job's; "" for a job of one row


@dataclasses.dataclass(frozen=True)
class Request:
    config: str
    overrides: dict[str, str]
    rival: str
    cold: bool  # only compiles, into an empty cache: one step, or one epoch of each stage
    workdir: str

    def rival_file(self, suffix: str) -> Path:
        """The rivals' copy of the config's data (.npz) or settings (.json)."""
        fields = {name: value for name, value in self.overrides.items() if name != "data.dir"}
        digest = zlib.crc32(repr((self.config, sorted(fields.items()))).encode())
        return Path(self.workdir, f"rivals-{digest:08x}{suffix}")
