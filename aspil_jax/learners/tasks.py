"""Learns a course's tasks in turn, with the learner that its method needs, and saves each."""

import contextlib
import functools
import math

from ml_collections import ConfigDict

from aspil_jax.data.tasks import Curriculum, load_curriculum, require_same_classes
from aspil_jax.inference.encoding import Encoding
from aspil_jax.learners import closed_form, network
from aspil_jax.learners.adaptation import adapter_plan, awaited_stage, with_adapted_encoder
from aspil_jax.learners.course import Course
from aspil_jax.learners.plan import Plan, make_plan
from aspil_jax.learners.progress import Progress
from aspil_jax.learners.supervisor import Supervisor
from aspil_jax.methods import declare_method
from aspil_jax.methods.method import SolvedMethod
from aspil_jax.report.publish import publish
from aspil_jax.storage.snapshots import NetworkSnapshot, RollingSnapshot, TaskSnapshot
from aspil_jax.storage.workdir import Workdir
from aspil_jax.system import heap, processes


def course_of(
    config: ConfigDict,
    encoding: Encoding | None,
    curriculum: Curriculum | None = None,
    saved: TaskSnapshot | None = None,
) -> Course:
    """Checks the config, and returns its course, which for a method that trains is a `Plan`."""
    if not isinstance(declare_method(config), SolvedMethod):
        return make_plan(config, curriculum, saved, encoding)
    assert encoding
    if curriculum:
        course = Course(config, curriculum, "learn", encoding)
    else:
        curriculum = load_curriculum(config.data, encoding.encoder.shape.side)
        if not awaited_stage(config, encoding):
            curriculum = curriculum.encoded(encoding.with_progress)
        course = Course(config, curriculum, "train", encoding)
    adapter_plan(course)  # it raises now if the encoder cannot have adapters
    return course


def learn_remaining(
    course: Course,
    folder: Workdir | None,
    snapshot: TaskSnapshot | None,
    deadline: float = math.inf,
) -> TaskSnapshot | None:
    """Learns the tasks after `snapshot`, and saves them in any `folder`, which is locked."""
    require_same_classes(snapshot.class_names if snapshot else [], course.curriculum.class_names)
    first, method = snapshot.task + 1 if snapshot else 1, declare_method(course.config)
    checkpoints = folder.checkpoints if folder else None
    interrupted = processes.on_first(
        lambda: checkpoints.load_rolling(first) if checkpoints else None
    )
    plan = course if isinstance(course, Plan) else adapter_plan(course)
    progress = _progress_from(course, plan, folder, snapshot, interrupted)
    with contextlib.closing(progress), heap.trimmed_on_growth():
        interval = course.config.train.snapshot_seconds
        supervisor = Supervisor(checkpoints, progress, interval, deadline)
        if plan and plan is not course:
            course, interrupted = with_adapted_encoder(course, plan, interrupted, supervisor)
        for task in range(first, course.tasks.stop):
            if isinstance(method, SolvedMethod):
                supervisor.start_task_without_steps(task)
                solve = functools.partial(closed_form.learn_task, course, method.head)
                snapshot = processes.on_first(functools.partial(solve, snapshot, interrupted))
            else:
                assert plan
                assert isinstance(snapshot, NetworkSnapshot | None)
                snapshot = network.learn_task(plan, snapshot, interrupted, supervisor)
            interrupted = None
            processes.on_first(functools.partial(_save, folder, snapshot, progress))
    return snapshot


def _progress_from(
    course: Course,
    plan: Plan | None,
    folder: Workdir | None,
    snapshot: TaskSnapshot | None,
    interrupted: RollingSnapshot | None,
) -> Progress:
    """Returns a progress bar that starts at the step which the snapshots have reached."""
    tasks, finished = course.tasks, snapshot.task if snapshot else 0
    steps = list(map(plan.steps_of, tasks)) if plan else []
    done = sum(steps[: finished + 1 - tasks[0]])
    if interrupted and plan:
        done += plan.steps_of(interrupted.task, interrupted.stage) + interrupted.steps_done
    before = sum(snapshot.results["steps"][: tasks[0] - 1]) if snapshot else 0
    events = folder.path if folder and (plan or course.command != "learn") else None
    return Progress(events, tasks[-1], range(before, before + sum(steps)), done, course.command)


def _save(folder: Workdir | None, snapshot: TaskSnapshot, progress: Progress) -> None:
    if folder:
        folder.checkpoints.save_task(snapshot)
        publish(folder, snapshot)
    progress.task(snapshot.results)
