"""A revision stores what changed, and the files that revisions share cannot change a model."""

import pytest
from lessons import as_arrays, assert_same_answers, files_of

import aspil_jax


def test_a_rename_and_five_images_store_neither_the_head_nor_the_old_features(teach, tmp_path):
    workdir, narrow = tmp_path / "model", {"ranpac.width": 400}
    teach(*as_arrays({str(digit): (digit, range(100)) for digit in range(10)}), overrides=narrow)
    first = files_of(workdir / "checkpoints")
    aspil_jax.rename(workdir, "0", "zero")
    aspil_jax.learn(workdir, *as_arrays({"1": (1, range(100, 105))}))
    written = dict(files_of(workdir / "checkpoints").items() - first.items())
    assert sum(map(len, written.values())) < 0.06 * sum(map(len, first.values()))


def test_undo_sets_aside_a_revision_whose_rows_are_damaged(workdir):
    zeroed(max(workdir.glob("checkpoints/rows/*"), key=lambda file: int(file.stem)))
    aspil_jax.undo(workdir)
    assert aspil_jax.load(workdir).task == 1


def zeroed(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 64] = bytes(64)
    file.write_bytes(content)


@pytest.mark.parametrize("damage", [zeroed, lambda file: file.unlink()])
def test_a_damaged_head_is_solved_again_and_damaged_rows_are_named(workdir, two_calls, damage):
    damage(workdir / "checkpoints/head.npz")
    assert_same_answers(aspil_jax.load(workdir), aspil_jax.load(two_calls))
    damage(workdir / "checkpoints/rows/1.npz")
    with pytest.raises(aspil_jax.InputError, match=r"checkpoints/rows.*Restore it"):
        aspil_jax.load(workdir)
