"""The signs that folders are not classes, from their names and those of the folders inside."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from aspil_jax.data.class_names import class_name
from aspil_jax.data.folders import ClassFiles
from aspil_jax.data.splits import are_splits_of_one_set, is_split_name, role_of, words_of
from aspil_jax.system.terminal import some

# Words for any heap of pictures, and for when or in which sitting they were taken.
_HEAP = re.compile(
    r"(jpe?g|png)?(images?|imgs?)|jpe?g|png|(photo|pic|picture|file|dataset|original|input)s?"
    r"|data|set|all|raw|archive|dcim"
)
_SITTING = re.compile(
    r"(shoot|session|visit|take|batch|run|roll|day|week|month|cam|camera|video|clip)s?"
)
_CALENDAR = re.compile(
    r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|(nov|dec)(ember)?|(mon|tues|wednes|thurs|fri|satur|sun)day"
)
_DATE = re.compile(
    r"^(19|20)\d\d(0[1-9]|1[0-2]|\D|$)|[\W_](19|20)\d\d([\W_]|$)|\d\d?[-._]\d\d?[-._]\d\d"
    r"|^1\d\d[A-Z_][A-Z_\d]{4}$"  # a camera's own folder, such as 100CANON
)
_MARKED = re.compile(r"[#@$~_]+[^\W\d_][\w -]*")
_SET_ASIDE = re.compile(r"(?i)images|imgs|all|backups?|thumb(nail)?s")
_COPY = re.compile(r"(?i)^copy of |[\W_]+(copy|backup|bak)[\W\d]*$| \(\d+\)$")
_GIVE_A_LIST = "sort the images into class folders, or give a list of their paths and labels"


def as_heaps(files: ClassFiles, known: Collection[str]) -> str | None:
    """Returns the other reading if all the classes seem to be splits or wrappers."""
    first, *others = names = sorted({name for _, name in files})
    folder = files[0][0].parent
    is_around_one = folder.parent.name == first and not is_occasion(folder.name)
    is_wrapper = not others and (role_of(first) or is_around_one)
    if is_wrapper or are_splits_of_one_set(names) or all(map(_is_heap, names)):
        return f"As splits or wrappers whose images have no class folders: {_GIVE_A_LIST}"
    if others:
        return None
    # A later call may bring one class from two cameras, so there only known names count.
    stems = Counter(re.sub(r"[\W\d_]+$", "", class_name(file.stem)) for file, _ in files)
    series = sorted(s for s, times in stems.items() if s and (s in known if known else times > 2))
    if len(series) > 1:
        return f"With the classes in the files' names ({some(series)}): {_GIVE_A_LIST}"
    return None


def as_a_level_above(inside: Mapping[str, Sequence[str]]) -> str | None:
    """Returns the other reading if the classes may be those `inside` each folder."""
    count = len(inside)
    counts = Counter(name for names in inside.values() for name in names)
    shared = {name: times for name, times in counts.items() if times > 1}
    sharing = sum(not shared.keys().isdisjoint(names) for names in inside.values())
    trained = [names for outer, names in inside.items() if role_of(outer) == "train"]
    for names in (list(shared) if 2 * sharing > count else [], *(trained if count <= 5 else ())):
        if len(names) > 1:
            return (
                f"As splits, sessions or domains with the classes {some(names)}: name them train "
                "and val, give one of them, or give a list of paths and labels"
            )
    # Names that differ only in a number or a letter, like patient_1 and patient_2, are one series.
    kinds = [{_whole_words(name) for name in names} - {()} for names in inside.values()]
    if 2 * sum(map(bool, kinds)) > count and max(map(len, kinds)) > 1:
        return (
            f"As groups of the classes {some(list(counts))}: move those into one folder, or give "
            "a list of paths and labels"
        )
    return None


def as_a_stray(
    name: str, below: Collection[str], classes: Sequence[str], siblings: Collection[str]
) -> str | None:
    """Returns the other reading if one folder is unlike its `siblings`, which include it.

    `below` has all the names under it, and `classes` has those that may be classes.
    """
    copied = sorted(n for n in {*below, _COPY.sub("", name)} if n != name and n in siblings)
    if copied and not name.isdigit():  # numbered classes may have numbered shoots
        return f"With {name} as a second copy of {some(copied)}: move it out"
    if classes and is_occasion(name) and re.search(r"\d|^[a-zA-Z]+$", name):  # not "spring roll"
        return f"With {name} as a session of the classes {some(classes)}: move those out of it"
    if _is_set_aside(name):
        alike = sum(
            n[0] == name[0] if _MARKED.fullmatch(name) else _is_set_aside(n) for n in siblings
        )
        return f"With {name} as no class: move it out" if 2 * alike <= len(siblings) else None
    return None


def _is_set_aside(name: str) -> bool:
    is_split = is_split_name(name) and role_of(name) != "train"
    return is_split or bool(_MARKED.fullmatch(name) or _SET_ASIDE.fullmatch(name))


def _is_heap(name: str) -> bool:
    words = words_of(name)
    return bool(words) and name.isascii() and all(_HEAP.fullmatch(w) or role_of(w) for w in words)


def is_occasion(name: str) -> bool:
    """Returns True for `run_2` and `June`, but not for `run`, which may be a class."""
    words = words_of(name)
    is_sitting = any(map(_SITTING.fullmatch, words)) and words != [name.lower()]
    return is_sitting or bool(_DATE.search(name)) or any(map(_CALENDAR.fullmatch, words))


def may_be_a_class(name: str) -> bool:
    return not is_occasion(name) and (name.lower() == "train" or not _is_heap(name))


def _whole_words(name: str) -> tuple[str, ...]:
    words = re.split(r"[\W_]+", name.lower())
    return tuple(word for word in words if word.isalpha() and len(word.encode()) > 1)
