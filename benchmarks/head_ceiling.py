"""Where a kept_regions run loses accuracy: its regions under heads that are fitted to all the data.

python -m benchmarks.head_ceiling WORKDIR [--task=N]
"""

import argparse

import numpy as np

from aspil_jax.data.tasks import load_curriculum
from aspil_jax.incremental.discriminant import Scatter, discriminant
from aspil_jax.inference.embedder import embedder_of
from aspil_jax.storage.snapshots import NetworkSnapshot
from aspil_jax.storage.workdir import Workdir
from aspil_jax.system import runtime


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.head_ceiling", description=__doc__)
    parser.add_argument("workdir")
    parser.add_argument("--task", type=int)
    flags = parser.parse_args()
    runtime.tune_process()
    folder = Workdir(flags.workdir)
    snapshot, config = folder.snapshot(flags.task), folder.stored_config()
    if not isinstance(snapshot, NetworkSnapshot) or not snapshot.architecture.keeps_regions:
        parser.error(f"{flags.workdir} is not a run of kept_regions")
    curriculum, classes = load_curriculum(config.data), len(snapshot.class_names)
    train, test = curriculum.train.of_classes(0, classes), curriculum.test_images(snapshot.task)
    embedder = embedder_of(snapshot.architecture, snapshot.variables)
    fitted, scored = (embedder(part.images).features for part in (train, test))
    print(f"The run's own head: {snapshot.results['final_accuracy']:.2f}")
    width = fitted.shape[1] // snapshot.architecture.branches
    for name, columns in [("All regions", np.s_[:]), ("The newest region", np.s_[-width:])]:
        scatter = Scatter(fitted[:, columns], train.labels, classes)
        kernel, bias = discriminant(scatter, scatter.means, config.kept_regions.shrinkage)
        predicted = (scored[:, columns] @ kernel + bias).argmax(1)
        print(
            f"{name}, under a head of all the data: {100 * np.mean(predicted == test.labels):.2f}"
        )


if __name__ == "__main__":
    main()
