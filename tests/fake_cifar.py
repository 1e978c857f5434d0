"""A tiny stand-in for CIFAR-100, written in each of its published forms."""

import pickle
import tarfile

import numpy as np

from aspil_jax.data.images import Dataset, LabelledImages

_random = np.random.default_rng(0)
FAKE = Dataset(
    *(
        LabelledImages(
            _random.integers(0, 256, (count, 32, 32, 3), np.uint8),
            _random.permutation(count).astype(np.int32) % 100,
        )
        for count in (200, 100)
    ),
    tuple(f"class_{label}" for label in range(100)),
)


def _planes(split):
    return split.images.transpose(0, 3, 1, 2).reshape(len(split.labels), -1)


def write_binary(parent):
    folder = parent / "cifar-100-binary"
    folder.mkdir(parents=True)
    for name, split in [("train", FAKE.train), ("test", FAKE.test)]:
        records = np.column_stack([split.labels // 5, split.labels, _planes(split)])
        (folder / f"{name}.bin").write_bytes(records.astype(np.uint8).tobytes())
    (folder / "fine_label_names.txt").write_text("\n".join(FAKE.class_names) + "\n\n")
    return folder


def write_pickled(parent, protocol=4):
    folder = parent / "cifar-100-python"
    folder.mkdir(parents=True)
    contents = {"meta": {"fine_label_names": list(FAKE.class_names)}}
    for name, split in [("train", FAKE.train), ("test", FAKE.test)]:
        contents[name] = {"data": _planes(split), "fine_labels": split.labels.tolist()}
    for name, content in contents.items():
        (folder / name).write_bytes(pickle.dumps(content, protocol))
    return folder


def python2_pickle(split):
    """The opcodes of the published files: Python 2 byte strings, and NumPy 1's module name."""

    def text(content):
        return b"T" + len(content).to_bytes(4, "little") + content

    def integer(value):
        return b"J" + int(value).to_bytes(4, "little", signed=True)

    dtype = b"cnumpy\ndtype\n" + text(b"u1") + b"K\x00K\x01\x87R"
    dtype += b"(K\x03" + text(b"|") + b"NNN" + integer(-1) * 2 + b"K\x00tb"
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85" + text(b"b")
    array += b"\x87R(K\x01" + integer(len(split.labels)) + integer(3072) + b"\x86" + dtype
    array += b"\x89" + text(_planes(split).tobytes()) + b"tb"
    labels = b"](" + b"".join(map(integer, split.labels)) + b"e"
    return b"\x80\x02}(" + text(b"data") + array + text(b"fine_labels") + labels + b"u."


def archive(folder, parent):
    parent.mkdir(exist_ok=True)
    with tarfile.open(parent / f"{folder.name}.tar.gz", "w:gz") as file:
        file.add(folder, folder.name)
    return parent / f"{folder.name}.tar.gz"


def assert_is_the_fake(dataset):
    assert dataset.class_names == FAKE.class_names
    for got, expected in zip(
        [*dataset.train, *dataset.test], [*FAKE.train, *FAKE.test], strict=True
    ):
        np.testing.assert_array_equal(got, expected, strict=True)
