"""What the benchmark measures. Each job runs in a process of its own."""

import dataclasses

GROUPS = {
    "steps": "One iCaRL step of cifar100.py, teacher included",
    "runs": "All of cifar100_cpu_sgd.py at train.epoch_scale=0.25, from the process's start",
    "resnet32": "Two short tasks of iCaRL on ResNet-32, from the process's start",
    "stages": "One step of each kind of ASPIL stage",
    "scaling": "iCaRL with ten times the images, and ten times the tasks",
    "optimiser": "The SGD update alone, on the parameters of cifar100.py",
    "commands": "Short commands, beside the import of jax",
}
FULL, REDUCED = "cifar100.py", "cifar100_cpu_sgd.py"

_KEEP_THE_HEAP = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_TRIM_THRESHOLD_": str(2**40),
}
_RIVALS = {
    "torch_tuned": ("PyTorch, tuned", _KEEP_THE_HEAP),
    "torch_toolbox": ("PyTorch, toolbox style", {}),
    "stock_jax": ("stock JAX", {}),
}
_RESNET32 = {
    "method": "icarl",
    "model.backbone": "resnet32",
    "model.width": "16",
    "model.stem": "plain",
    "data.task_sizes": "5,5",
    "train.epochs": "6",
}
_COMMAND_BUFFERS = {"no": "", "all": "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,WHILE"}


@dataclasses.dataclass(frozen=True)
class Job:
    group: str
    name: str
    worker: str  # MODULE.FUNCTION in `benchmarks.workers`
    config: str
    overrides: dict[str, str] = dataclasses.field(default_factory=dict)
    rival: str = ""  # a module of `benchmarks.rivals`
    environment: dict[str, str] = dataclasses.field(default_factory=dict)


def all_jobs(on_cpu: bool, has_bfloat16: bool = False) -> list[Job]:
    """The first job of a group is the one that the others are compared with."""
    return [
        *_steps(on_cpu, has_bfloat16),
        *_runs(on_cpu),
        *_whole_runs(Job("resnet32", "ours", "ours.run", REDUCED, _RESNET32), on_cpu),
        Job("stages", "ours", "ours.stages", REDUCED if on_cpu else FULL),
        *_scaling(),
        Job("optimiser", "ours", "optimiser.update", FULL),
        Job("commands", "ours", "commands.times", REDUCED),
    ]


def _beside_rivals(ours: Job) -> list[Job]:
    worker = ours.worker.replace("ours", "rival")
    return [ours] + [
        dataclasses.replace(ours, name=name, worker=worker, rival=module, environment=environment)
        for module, (name, environment) in _RIVALS.items()
    ]


def _steps(on_cpu: bool, has_bfloat16: bool) -> list[Job]:
    ours = Job("steps", "ours", "ours.step", FULL, {"method": "icarl"})
    if on_cpu:
        rounded = ours.overrides | {"train.precision": "bfloat16"}
        ours_and_tuned = _beside_rivals(dataclasses.replace(ours, overrides=rounded))[:2]
        in_bfloat16 = [
            dataclasses.replace(job, name=f"{job.name}, bfloat16") for job in ours_and_tuned
        ]
        return _beside_rivals(ours) + in_bfloat16 * has_bfloat16
    singly = ours.overrides | {"train.steps_per_dispatch": "1"}
    return [
        *_beside_rivals(ours),
        dataclasses.replace(ours, name="ours, one step a dispatch", overrides=singly),
        *(
            dataclasses.replace(
                ours,
                name=f"ours, {name} command buffers",
                environment={"XLA_FLAGS": f"--xla_gpu_enable_command_buffer={kinds}"},
            )
            for name, kinds in _COMMAND_BUFFERS.items()
        ),
    ]


def _whole_runs(ours: Job, on_cpu: bool) -> list[Job]:
    # On a CPU, stock JAX's run would take as long as all the others together.
    return [job for job in _beside_rivals(ours) if not (on_cpu and job.rival == "stock_jax")]


def _runs(on_cpu: bool) -> list[Job]:
    quarter = {"train.epoch_scale": "0.25"}
    icarl = Job("runs", "ours", "ours.run", REDUCED, quarter | {"method": "icarl"})
    return [*_whole_runs(icarl, on_cpu), Job("runs", "ours, aspil", "ours.run", REDUCED, quarter)]


def _scaling() -> list[Job]:
    def job(name: str, per_class: int, tasks: int) -> Job:
        overrides = {
            "method": "icarl",
            "model.width": 16,
            "train.epochs": 8,
            "data.train_per_class": per_class,
            "data.task_sizes": (5,) * tasks,
            "memory.size": 2 * per_class,
        }
        return Job("scaling", name, "ours.run", REDUCED, {k: str(v) for k, v in overrides.items()})

    return [
        job("2 tasks, 50 images a class", 50, 2),
        job("500 images", 500, 2),
        job("20 tasks", 50, 20),
    ]
