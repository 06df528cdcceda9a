#!/usr/bin/env bash
# Spreads a fit over a Slurm cluster: one job chooses the model, an array of jobs runs the chains, and one merges them.
#
#     examples/slurm.sh TABLE FOLDER JOBS DRAWS [FLAGS OF THE MODEL…]
#
# The merged run is FOLDER/run. Every node must see TABLE, FOLDER and the program, which is $DHGP or `dhgp`. Flags for
# reading the table, such as --target, go in $TABLE_FLAGS. sbatch takes its own settings from variables such as
# SBATCH_PARTITION and SBATCH_TIMELIMIT. If a job is stopped, the same command makes each part go on from its checkpoint.
set -euo pipefail
dhgp=${DHGP:-dhgp}
read -ra table_flags <<<"${TABLE_FLAGS:-}"

# Fits into a folder, or goes on with what is there.
fit() {
  local out=$1
  if [ -e "$out/checkpoint.bin" ] || [ -e "$out/run.json" ]; then
    exec "$dhgp" resume "$out"
  fi
  exec "$dhgp" fit "$table" ${table_flags[@]+"${table_flags[@]}"} --out "$out" --progress "${@:2}"
}

submit() {
  local stage=$1 id
  id=$(sbatch --parsable --job-name "dhgp-$stage" --output "$folder/$stage-%j.log" --cpus-per-task "${CPUS:-2}" \
    --export "ALL,DHGP_STAGE=$stage" "${@:2}" "$0" "${arguments[@]}") || exit
  # The cluster's name may follow the id.
  echo "${id%%;*}"
}

if [ $# -lt 4 ]; then
  echo "usage: $0 TABLE FOLDER JOBS DRAWS [FLAGS OF THE MODEL…]" >&2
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
    chains=$(submit chains --array "1-$jobs" --dependency "afterok:$model" --kill-on-invalid-dep yes)
    submit merge --dependency "afterok:$chains" --kill-on-invalid-dep yes
    ;;
  model) fit "$folder/model" --draws 4 "${@:5}" ;;
  # Two chains to a job, so that warm-up can restart one that is stuck from the other.
  chains) fit "$folder/part$SLURM_ARRAY_TASK_ID" --like "$folder/model" --chains 2 --draws "$draws" --seed "$SLURM_ARRAY_TASK_ID" ;;
  merge) exec "$dhgp" merge "$folder"/part* --out "$folder/run" --overwrite ;;
esac
