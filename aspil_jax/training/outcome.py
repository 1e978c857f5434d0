"""What a task has come to so far, as the hooks of a method see it."""

import dataclasses

import numpy as np

from aspil_jax.data.images import LabelledImages
from aspil_jax.incremental.branch_cache import BranchCache
from aspil_jax.models.channels import Tree
from aspil_jax.models.network import Architecture


@dataclasses.dataclass(frozen=True)
class Outcome:
    """The network between two stages, or before the first, with its task's data, on the host."""

    architecture: Architecture
    variables: Tree
    training_set: LabelledImages  # the exemplars, and then the new images
    exemplars: int
    old_classes: int
    seen_classes: int
    notes: Tree  # what `Method.take_notes` returned after the previous task
    teacher: Tree = None  # the variables at the task's start; None in the first task
    companion: Tree = None  # the variables of the stage's companion, if it stayed to the end
    exemplar_values: np.ndarray | None = None  # the exemplars' rows from `Method.exemplar_values`
    task: int = 1
    teacher_architecture: Architecture | None = None  # which differs if the network has grown
    branch_cache: BranchCache | None = None  # spares `embed` the branches that have not changed

    @property
    def as_teacher(self) -> "Outcome":
        """The same outcome, with the previous task's network in place of this one's."""
        architecture = self.teacher_architecture or self.architecture
        return dataclasses.replace(self, architecture=architecture, variables=self.teacher)
