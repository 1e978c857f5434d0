#!/usr/bin/env bash
#SBATCH --job-name=aspil
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=01:00:00
#SBATCH --signal=TERM@180
#SBATCH --requeue
#SBATCH --open-mode=append
#
# From the checkout: sbatch [SLURM OPTION ...] launch/slurm.sbatch [ARGUMENT ...]
#
# Trains one model on one GPU. Arguments go to the train command. With --array=0-2, each job trains
# that seed in WORKDIR/seed-N. With more GPUs or nodes, they share the one model's batch.
#
# Three minutes before its time limit, a job saves a snapshot and requeues itself. It then resumes,
# as does one that is preempted or submitted again, if every node can reach the workdir.
set -euo pipefail

job=$SLURM_JOB_ID own=()
if [ -n "${SLURM_ARRAY_TASK_ID:-}" ]; then
    job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID workdir=runs/seeds previous=""
    for argument in "$@"; do
        case $previous:$argument in --workdir:* | *:--workdir=*) workdir=${argument#--workdir=} ;; esac
        previous=$argument
    done
    own=(--config.seed="$SLURM_ARRAY_TASK_ID" --workdir="$workdir/seed-$SLURM_ARRAY_TASK_ID")
fi

program=(bash launch/multi_gpu.sh)
nodes=($(scontrol show hostnames "$SLURM_JOB_NODELIST"))
if [ ${#nodes[@]} -gt 1 ]; then
    port=${ASPIL_PORT:-$((20000 + SLURM_JOB_ID % 10000))}  # jobs that share a node need their own
    # In single quotes, so that each node fills in its own number.
    program=(bash -c
        'exec bash launch/multi_gpu.sh --processes="$SLURM_NTASKS" --process_id="$SLURM_PROCID" "$@"'
        aspil --coordinator="${nodes[0]}:$port")
fi

# Some versions of srun do not inherit --cpus-per-task. scancel ends this shell too, so a cancelled
# job is never requeued. After one node exits, the others get time to exit with status 3 as well.
status=0
srun --wait=60 --cpus-per-task="$SLURM_CPUS_PER_TASK" "${program[@]}" "$@" \
    ${own[@]+"${own[@]}"} || status=$?
[ "$status" -ne 3 ] || scontrol requeue "$job"
exit "$status"
