"""The commands, by name. Each takes its flags from `flags.py`, and calls into the package."""

from typing import NamedTuple


class Command(NamedTuple):
    """A command's module is named, not imported, so that only the one that runs is loaded."""

    module: str
    summary: str
    function: str = "run"
    resumes: bool = False
    saves_on_sigterm: bool = False

    @property
    def when_interrupted(self) -> str:
        if self.resumes:
            return "Interrupted. The same command resumes from the last snapshot."
        return "Interrupted. The model was not changed."


COMMANDS = {
    "train": Command(
        "train",
        "trains all tasks of a config; this is the default",
        resumes=True,
        saves_on_sigterm=True,
    ),
    "learn": Command("learn", "teaches a model, new or saved, your labelled images", resumes=True),
    "predict": Command("predict", "names the class of each image"),
    "eval": Command("evaluate", "scores a saved model, and shows its mistakes"),
    "classes": Command("classes", "lists the classes that a model knows"),
    "rename": Command("edits", "renames a class", "rename"),
    "merge": Command("edits", "makes several classes one", "merge"),
    "forget": Command("edits", "removes classes or images", "forget"),
    "undo": Command("history", "steps back over the last task or edit", "undo"),
    "redo": Command("history", "takes back an undo", "redo"),
    "prune": Command("history", "deletes old and undone snapshots", "prune"),
    "export": Command("export", "writes a model as one file, for ONNX or JAX"),
    "report": Command("report", "writes a page of tables and figures for one run or many"),
    "sweep": Command(
        "sweep",
        "compares methods, or runs one of the paper's tables",
        resumes=True,
        saves_on_sigterm=True,
    ),
}
