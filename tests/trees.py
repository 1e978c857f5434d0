"""Folders of empty files, for tests of what is read as which class."""

from aspil_jax.data.labelled import labelled


def tree(root, *files):
    for name in files:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def read(path, known=(), layout="auto", **columns):
    """Returns the class and stem of each training and held-out file, and the latter's role."""
    train, held_out, scored_on, _ = labelled(path, None, known, layout, **columns)
    return *(
        sorted((name, file.stem) for file, name in part) for part in (train, held_out)
    ), scored_on


def classes(path, known=(), layout="auto", **columns):
    return sorted({name for name, _ in read(path, known, layout, **columns)[0]})
