"""How well a model tells the classes that it was taught from the others in a labelled folder.

python -m benchmarks.rejection WORKDIR DATA_DIR
"""

import argparse

import numpy as np
from sklearn.metrics import roc_auc_score

from aspil_jax.data.decoding import Decoder
from aspil_jax.data.images import unit_rows
from aspil_jax.data.labelled import labelled
from aspil_jax.heads.class_means import summed
from aspil_jax.inference import DEFAULT_REJECTED_SHARE
from aspil_jax.inference.predictor import Predictor
from aspil_jax.storage.workdir import Workdir
from aspil_jax.system import runtime


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.rejection", description=__doc__)
    parser.add_argument("workdir")
    parser.add_argument("data_dir")
    flags = parser.parse_args()
    runtime.tune_process()
    predictor = Predictor(model := Workdir(flags.workdir).snapshot())
    parts, names = [], []
    files = labelled(flags.data_dir, None, (), "plain").train
    for pixels, read, _ in Decoder(model.reading).batches(files):
        parts.append(predictor.of_pixels(pixels))
        names += read
    features, logits = map(np.concatenate, zip(*parts, strict=True))
    familiarity, is_taught = (
        predictor.familiarity(features, logits),
        np.isin(names, model.class_names),
    )
    kept = predictor.of_kept(model.memory.images).features
    means = unit_rows(summed(kept, model.memory.labels, len(model.class_names)))
    scores = {
        "familiarity": familiarity,
        "cosine": (features @ means.T).max(1),
        "top logit": logits.max(1),
    }
    for name, score in scores.items():
        print(f"AUROC of the {name}: {100 * roc_auc_score(is_taught, score):.1f}")
    is_rejected = familiarity < predictor.threshold(DEFAULT_REJECTED_SHARE)
    print(
        "The default rejects "
        f"{is_rejected[is_taught].mean():.1%} of {is_taught.sum():,} taught images, and "
        f"{is_rejected[~is_taught].mean():.1%} of {(~is_taught).sum():,} others."
    )


if __name__ == "__main__":
    main()
