import pytest
from tiny import output_of, python

import aspil_jax

QUICK = "--config=quickstart.py"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give a config"),
        (["--config=nothing.py"], "no config file nothing.py"),
        (["--config=elsewhere/cifar100.py"], "no config file elsewhere/cifar100.py"),
        ([QUICK, "--workdr=x"], "did you mean --workdir?"),
        ([QUICK, "--method=icarl"], "did you mean --config.method?"),
        (["evl", "--workdir=x"], "did you mean eval?"),
        ([QUICK, "--time_limit=soon"], "--time_limit"),
        ([QUICK, "--config.model.slm"], "needs a value"),
        ([QUICK, "--config.model.slm=maybe"], "model.slm must be true or false"),
        ([QUICK, "--config.train.batchsize=8"], "Did you mean train.batch_size?"),
        ([QUICK, "--config.train.batch_size=1.5"], "train.batch_size must be a whole number"),
        ([QUICK, "--config.train.epoch_scale=0"], "train.epoch_scale must be a number above 0"),
        ([QUICK, "--config.aspil.rate=1e999"], "aspil.rate must be a number"),
        ([QUICK, "--config.aspil.old_ratio=50"], "above 0 and below 1"),
        ([QUICK, "--config.memory.size=-1"], "memory.size must be"),
        ([QUICK, "--config.data.task_sizes=(2,0)"], "data.task_sizes must be"),
        ([QUICK, "--config.data.task_sizes=(6,6)"], "adds up to 12 classes, but digits has 10"),
        ([QUICK, "--config.data.validation_per_class=500"], "must leave at least one"),
        ([QUICK, "--config.method=icarI"], "choose one of aspil, finetune, replay, icarl, joint"),
        ([QUICK, "--config.model.backbone=swin"], "model.backbone is 'swin'"),
        ([QUICK, "--config.aspil.head=mlp"], "head is 'mlp'"),
        ([QUICK, "--config.data.augment=heavy"], "data.augment is 'heavy'"),
        ([QUICK, "--config.data.name=mnist"], "data.name is 'mnist'"),
        (["--config=cifar100.py", "--config.data.dir=nowhere"], "no usable CIFAR-100 in"),
        ([QUICK, f"--workdir={__file__}"], "as a workdir"),
        ([QUICK, "--workdir=sizes[5,5]"], "a path with '[' in it"),
        (["eval"], "Give the model's folder"),
        (["eval", "--workdir=nowhere"], "nowhere is not a folder"),
        (["eval", "--workdir=."], "holds no finished task"),
        (["eval", "--workdir=.", "--format=xml"], "invalid choice"),
        (
            ["eval", "--workdir=.", "--config.seed=1"],
            "only data.dir, data.mirror and data.layout may be set",
        ),
        (["--config=folder.py"], "Use `aspil learn"),
        (["lern", "--workdir=x"], "did you mean learn?"),
        (["learn", "--data=x"], "Give the model's folder"),
        (["learn", "--workdir=x"], "Give a folder of class folders"),
        (["learn", "--workdir=x", "--data=nowhere"], "Cannot read the folder nowhere"),
        (["learn", "--workdir=x", "--data=."], "must lie outside the data folder"),
        (["learn", "--workdir=x", "--data=y", "--config.method=joint"], "needs all earlier images"),
        (["learn", "--workdir=x", "--data=y", "--config.data.task_sizes=2"], "from --data"),
        (["predict", "--workdir=x"], "Give an image or a folder"),
        (["predict", "--workdir=x", "a.jpg"], "no file or folder a.jpg"),
        (["predict", "--workdir=x", "."], "x is not a folder"),
        (["predict", "--workdir=x", "--top_k=0", "."], "--top_k must be"),
        (["export", "--workdir=x"], "Give the file to write"),
        (["export", "--workdir=x", "--out=y", "--config.seed=1"], "uses the run's own seed"),
        (["undo", "--workdir=x"], "x is not a folder"),
        (["prune", "--workdir=."], "holds no finished task"),
        (["prune", "--workdir=x", "--keep=0"], "Keep 1 snapshot or more"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    status, output, errors = cli(*arguments)
    assert (status, output) == (2, "")
    assert message in errors
    assert len(errors.splitlines()) == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = (", "SyntaxError"),
        ("x = 1", "must define get_config()"),
        ("def get_config():\n c = aspil_jax.default_config(); c.sead = 1", 'Key "sead"'),
        ("def get_config():\n return ConfigDict({'sead': 1})", "Did you mean seed?"),
    ],
)
def test_a_broken_config_file_is_bad_input(cli, tmp_path, source, message):
    file = tmp_path / "mine.py"
    file.write_text(f"import aspil_jax\nfrom ml_collections import ConfigDict\n{source}")
    status, _, errors = cli(f"--config={file}")
    assert status == 2
    assert message in errors


def test_a_value_may_follow_its_flag_after_a_space(cli, monkeypatch):
    def stop(config, folder, time_limit):
        raise aspil_jax.InputError(f"{config.model.slm} {folder.path}")

    monkeypatch.setattr("aspil_jax.cli.train.run_experiment", stop)
    assert cli(QUICK, "--config.model.slm", "false")[2] == "error: False runs/quickstart\n"


def test_a_batch_that_the_devices_cannot_share_is_refused(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("jax.device_count", lambda: 3)
    status, _, errors = cli(QUICK, f"--workdir={tmp_path}")
    assert status == 2
    assert "multiple of 3" in errors


def test_help_and_a_mistyped_flag_import_no_large_library():
    program = """
import contextlib, sys
from aspil_jax.main import COMMANDS, main
for name in COMMANDS.keys() - {"sweep"}:
    with contextlib.suppress(SystemExit):
        main([name, "--help"])
    assert main([name, "--nonsense"]) == 2
print("loaded", sorted({"jax", "numpy", "PIL", "ml_collections"} & sys.modules.keys()))
"""
    assert output_of(python("-c", program)).endswith("loaded []\n")


@pytest.mark.slow
def test_predict_imports_nothing_that_only_training_or_rejection_needs():
    program = """
import sys
from aspil_jax.main import main
assert main(["predict", "--workdir=absent", "absent.png"]) == 2
assert "aspil_jax.cli.predict" in sys.modules
slow = {"scipy.linalg", "scipy.special", "sklearn", "matplotlib", "onnx"}
print(sorted(slow & sys.modules.keys()))
"""
    assert output_of(python("-c", program)).endswith("[]\n")


@pytest.mark.slow
def test_the_garbage_collector_skips_the_libraries_only_in_the_commands_own_process():
    program = """
import gc, sys
from aspil_jax.main import main
sys.argv[1:] = ["predict", "--workdir=absent", "absent.png"]
before = gc.get_freeze_count()
for argv in (sys.argv[1:], None):
    main(argv)
    print(gc.isenabled(), gc.get_freeze_count() > before)
"""
    assert output_of(python("-c", program)).endswith("True False\nTrue True\n")
