"""The commands, by name. Each one reads its flags and makes one call into the package."""

from typing import NamedTuple


class Command(NamedTuple):
    """A command's module is named, not imported, so that only the one that runs is loaded."""

    module: str
    summary: str
    function: str = "run"


COMMANDS = {
    "train": Command("train", "trains all tasks of a config; this is the default"),
    "learn": Command("learn", "teaches a model, new or saved, the class folders that you give it"),
    "predict": Command("predict", "names the class of each image"),
    "eval": Command("evaluate", "scores a saved model"),
    "report": Command("report", "writes a page of tables and figures for one run or many"),
    "sweep": Command("sweep", "runs one of the paper's tables, and prints it beside the paper's"),
    "export": Command("export", "writes a model as one file that needs only jax"),
    "undo": Command("history", "deletes the last task", function="undo"),
    "prune": Command("history", "deletes old snapshots", function="prune"),
}
