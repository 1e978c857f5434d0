"""What a run says before it trains."""

from pathlib import Path

import jax

from aspil_jax.learners.adaptation import adapter_plan
from aspil_jax.learners.course import Course
from aspil_jax.learners.plan import Plan
from aspil_jax.system.terminal import plural


def announcement(course: Course, workdir: Path, tasks_done: int) -> str:
    """Returns the run's method, data, steps, devices and workdir, in two or three sentences."""
    config, curriculum, device = course.config, course.curriculum, jax.devices()[0]
    plan = course if isinstance(course, Plan) else adapter_plan(course)
    steps = plural(sum(map(plan.steps_of, plan.tasks)), "step") if plan else "no training steps"
    devices = plural(jax.device_count(), f"{device.platform.upper()} device")
    if device.platform != "cpu":
        devices += f" ({device.device_kind})"
    return (
        f"Running {config.method} with {config.model.encoder or config.model.backbone} on "
        f"{config.data.name}: {plural(len(curriculum.class_names), 'class', 'classes')} in "
        f"{plural(len(course.tasks), 'task')}. It takes {steps} on {devices}, and saves in "
        f"{workdir}." + f" It resumes after task {tasks_done}." * (tasks_done > 0)
    )
