#!/usr/bin/env bash
# Runs one sweep as a Slurm job array, waits for it, and merges and judges the shards.
#
#   slurm-sweep.sh NEW_FOLDER SHARDS TARGET [options of mkbench sweep]
#
# The folder must be one that the nodes share. The exit code is that of `mkbench merge`.
# Choose nodes through sbatch's own variables, such as SBATCH_PARTITION and SBATCH_CONSTRAINT: all
# must have the same model of GPU. MKBENCH names the program, and DEVICE=cpu asks for no GPU.
#
# Each shard has a node to itself, since busy neighbour GPUs disturb timings.
#SBATCH --job-name=mkbench
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --exclusive
#SBATCH --time=30
set -euo pipefail

if (($# < 3)) || [[ ! $2 =~ ^[1-9][0-9]{0,3}$ ]]; then
  echo "usage: $0 NEW_FOLDER SHARDS TARGET [options of mkbench sweep]" >&2
  exit 2
fi
folder=$1 shards=$2 mkbench=${MKBENCH:-mkbench} device=${DEVICE:-cuda}

if [[ -n ${SLURM_ARRAY_TASK_ID:-} ]]; then
  exec "$mkbench" sweep --device "$device" --shard "$SLURM_ARRAY_TASK_ID/$shards" \
    --out "$folder/shard-$SLURM_ARRAY_TASK_ID.jsonl" "${@:3}"
fi

# It must be new, or an old shard could stand in for one that failed.
mkdir -p -- "$(dirname -- "$folder")"
mkdir -- "$folder" || exit 2
options=(--wait --array="1-$shards" --output="${folder//%/%%}/shard-%a.log")
[[ $device == cpu ]] || options+=(--gpus-per-node=1)
sbatch "${options[@]}" "$0" "$@" >&2 || true # the records say what went wrong

shopt -s nullglob
records=("$folder"/shard-*.jsonl)
if ((${#records[@]} == 0)); then
  echo "VERDICT: NOT JUDGED - no shard wrote a record; see the logs in $folder"
  exit 3
fi
exec "$mkbench" merge --out "$folder/merged.jsonl" -- "${records[@]}"
