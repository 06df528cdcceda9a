#!/usr/bin/env bash
# Spreads a fit over a Slurm cluster: one job chooses the model, an array of jobs runs the chains, and one merges them.
#
#     examples/slurm.sh TABLE FOLDER JOBS DRAWS [FLAGS OF THE MODEL…]
#
# The merged run is FOLDER/run. Every node must see TABLE, FOLDER and the program, which is $DHGP or `dhgp`. Flags that
# every job needs, such as --target, go in $FLAGS. A job asks for $CPUS cores, or 2, and one that runs chains for $GPUS
# cards, or none. sbatch takes its other settings from variables such as SBATCH_PARTITION and SBATCH_TIMELIMIT. Run the
# command again to go on after a job was stopped, or with more DRAWS.
set -euo pipefail
dhgp=${DHGP:-dhgp}
read -ra flags <<<"${FLAGS:-}"
# Not every cluster keeps a job from the cores that it was not given.
threads=${SLURM_CPUS_PER_TASK:-${CPUS:-2}}
export RAYON_NUM_THREADS=$threads

# Vulkan ignores CUDA_VISIBLE_DEVICES, so a job takes a card only if all that it can see are its own.
device() {
  local given=${SLURM_GPUS_ON_NODE:-0} seen
  if [ "$given" -gt 0 ]; then
    seen=$("$dhgp" devices | grep '^gpu' | grep -cv 'none found\|software') || true
    if [ "$seen" -le "$given" ]; then
      echo auto
      return
    fi
    echo "This job sees $seen cards and was given $given, so it runs on the CPU. Ask for all of a node's with GPUS." >&2
  fi
  echo cpu
}

# Fits into a folder, or goes on with what is there.
fit() {
  local out=$1 draws=$2 own=(--threads "$threads" --device "$(device)" --progress)
  if [ -e "$out/checkpoint.bin" ] || [ -e "$out/run.json" ]; then
    exec "$dhgp" resume "$out" --draws "$draws" "${own[@]}"
  fi
  exec "$dhgp" fit "$table" ${flags[@]+"${flags[@]}"} --out "$out" --draws "$draws" "${own[@]}" "${@:3}"
}

submit() {
  local stage=$1 id
  id=$(sbatch --parsable --job-name "dhgp-$stage" --output "$folder/$stage-%j.log" --cpus-per-task "${CPUS:-2}" \
    --export "ALL,DHGP_STAGE=$stage" "${@:2}" "$0" "${arguments[@]}") || exit
  # The cluster's name may follow the id.
  echo "${id%%;*}"
}

if [ $# -lt 4 ] || ! [ "$3" -ge 2 ]; then
  echo "usage: $0 TABLE FOLDER JOBS DRAWS [FLAGS OF THE MODEL…], with at least 2 jobs" >&2
  exit 2
fi
if [[ " ${FLAGS:-} ${*:5}" =~ \ --(threads|device|adapter) ]]; then
  echo "$0: each job uses what Slurm gives it; set CPUS or GPUS in place of --${BASH_REMATCH[1]}" >&2
  exit 2
fi
arguments=("$@")
table=$1
folder=$2
jobs=$3
draws=$4

case ${DHGP_STAGE:-submit} in
  submit)
    mkdir -p "$folder"
    model=$(submit model)
    chains=$(submit chains --array "1-$jobs" --dependency "afterok:$model" --kill-on-invalid-dep yes \
      ${GPUS:+--gpus-per-node "$GPUS"})
    submit merge --dependency "afterok:$chains" --kill-on-invalid-dep yes
    ;;
  model) fit "$folder/model" 4 "${@:5}" ;;
  # Two chains to a job, so that warm-up can restart one that is stuck from the other.
  chains) fit "$folder/part$SLURM_ARRAY_TASK_ID" "$draws" --like "$folder/model" --chains 2 --seed "$SLURM_ARRAY_TASK_ID" ;;
  merge) exec "$dhgp" merge "$folder"/part* --out "$folder/run" --overwrite ;;
esac
