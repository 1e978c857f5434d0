#!/usr/bin/env bash
# Usage: launch/reproduce.sh [OPTION ...] [RUN ...]
#
# Runs the benchmark, the full-size runs and the sweeps in order. The same command again resumes
# where it stopped.
#
#   RUN                  CONFIG:METHOD, such as cifar100:icarl, or benchmark:TABLE, or sweep:NAME
#                        (default: the benchmark's steps, the paper's run, the best recipe, the
#                        baselines, the benchmark's other tables, and every sweep; the miniImageNet
#                        ones only if their data is there, and last the one that downloads CUB-200)
#   --protocol=SIZE      For the sweeps: full (default), small or reduced
#   --seeds=N,N          For the sweeps (default: 0)
#   --time_limit=SECONDS Save and exit with status 3 after this long. A compilation, a snapshot
#                        or a benchmark job under way is finished first, so leave a margin.
#   --workdir=DIR        Holds each run's folder (default: runs/reproduce)
#   --out=DIR            Takes each run's results and config, named for the run and the device
#                        (default: WORKDIR/results)
#   --config.NAME=VALUE  Passed to every run, such as --config.data.dir=DIR
#
# It installs nothing. It uses $PYTHON, else .venv if there is one, else python3.
set -euo pipefail
source "$(dirname "$0")/common.sh"

limit="" workdir=runs/reproduce out="" runs=() overrides=() sweep_options=()
for argument in "$@"; do
    case $argument in
        --time_limit=*)
            limit=${argument#*=}
            [[ $limit =~ ^(0|[1-9][0-9]*)$ ]] || refuse "--time_limit must be whole seconds" ;;
        --workdir=*) workdir=$(path_in "$argument") ;;
        --out=*) out=$(path_in "$argument") ;;
        --protocol=* | --seeds=*) sweep_options+=("$argument") ;;
        --config.method=*) refuse "name the method in a RUN, such as cifar100:icarl" ;;
        --config.*=*) overrides+=("$argument") ;;
        -h | --help) show_help ;;
        [!-]*:*) runs+=("$argument") ;;
        *) refuse "unknown argument $argument" ;;
    esac
done
named=${#runs[@]}
[ "$named" -gt 0 ] || runs=(
    benchmark:steps
    cifar100:aspil
    cifar100_best:kept_regions
    cifar100_muon:{aspil,adjusted_kd,wa,icarl}
    cifar100:{icarl,replay,finetune,joint}
    benchmark:{stages,optimiser,runs,resnet32,scaling,commands}
    sweep:{table1,table8,table{3,4,5,6,7,9,10,11,B1},figure{9d,A1}}
    sweep:{table{1,3,7}_mini,table2,figure{11,14,16c}}
)
out=${out:-$workdir/results}

# Copies a run's results to $out. The name of an unfinished run's copy ends in .partial.json.
collect() {
    local name=$1 folder=$2 device_and_state stem
    [ -f "$folder/results.json" ] || return 0
    device_and_state=$("$python" -c 'import json, re, sys
results, config = (json.load(open(path, "rb")) for path in sys.argv[1:])
environment = results["environment"]
print(re.sub(r"\W+", "-", environment["devices"][0]), environment["device_count"], sep="-x", end="")
print(".partial" * (len(results["task_sizes"]) < len(config["data"]["task_sizes"])))
' "$folder"/{results,config}.json)
    stem=$out/$name.${device_and_state%.partial}
    mkdir -p "$out"
    rm -f "$stem.partial.json"
    cp "$folder/config.json" "$stem.config.json"
    cp "$folder/results.json" "$out/$name.$device_and_state.json"
}

go_on_after_failure() {
    case $status in 1 | 2) final_status=$status status=0 ;; esac
}

# A benchmark that fails or refuses must not keep the training runs from their turn.
benchmark() {
    local record="$workdir/benchmark/benchmark" device
    "$python" -m benchmarks --workdir="$workdir/benchmark" --only "$@" || status=$?
    if [ -f "$record.json" ] && [ "$status" -ne 2 ]; then
        device=$("$python" -c 'import json, re, sys
print(re.sub(r"\W+", "-", json.load(sys.stdin)["machine"]["device"]))' <"$record.json")
        mkdir -p "$out"
        for suffix in json md; do cp "$record.$suffix" "$out/benchmark.$device.$suffix"; done
    fi
    go_on_after_failure
}

# Nor must a sweep keep the others from theirs.
sweep() {
    local folder name
    "$python" -m aspil_jax.main sweep "$@" --workdir="$workdir/sweeps" \
        ${sweep_options[@]+"${sweep_options[@]}"} || status=$?
    for folder in "$workdir"/sweeps/*/*/*/seed-*; do
        name=${folder#"$workdir/sweeps/"}
        collect "${name//\//-}" "$folder"
    done
    case $named:$status:$1 in 0:2:*_mini | 0:2:table2 | 0:2:figure1[146]*) # may lack their data
        echo "Left out sweep:$1, for the reason above." >&2
        status=0 ;;
    esac
    go_on_after_failure
}

final_status=0
for run in "${runs[@]}"; do
    name=${run/:/-} status=0
    if [ -n "$limit" ] && [ "$SECONDS" -gt "$limit" ]; then
        echo "Stopped at the time limit before $run. The same command resumes." >&2
        exit 3
    fi
    echo "== $run" >&2
    shared=(${limit:+--time_limit=$((limit > SECONDS ? limit - SECONDS : 0))} ${overrides[@]+"${overrides[@]}"})
    if [ "${run%%:*}" = benchmark ]; then
        benchmark "${run#*:}" ${shared[@]+"${shared[@]}"}
    elif [ "${run%%:*}" = sweep ]; then
        sweep "${run#*:}" ${shared[@]+"${shared[@]}"}
    else
        "$python" -m aspil_jax.main --config="$root/configs/${run%%:*}.py" --config.method="${run#*:}" \
            --workdir="$workdir/$name" ${shared[@]+"${shared[@]}"} || status=$?
        [ "$status" -eq 2 ] || collect "$name" "$workdir/$name"
    fi
    [ "$status" -eq 0 ] || exit "$status"
done
exit "$final_status"
