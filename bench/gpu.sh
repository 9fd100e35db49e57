#!/bin/sh
# usage: bench/gpu.sh LLAMA_BENCH MODEL.gguf...
# On a machine with a GPU: checks it, then times cria beside a llama-bench built with Vulkan. What it
# prints is all that a report needs. DEVICE (Vulkan0) and CRIA (build/cria) may be set.
set -eu
[ $# -ge 2 ] || { sed -n 's/^# usage/usage/p' "$0" >&2; exit 2; }
here=$(dirname "$0")
cria=${CRIA:-$here/../build/cria} device=${DEVICE:-Vulkan0} peer=$1
shift

"$cria" selftest -dev "$device"
"$peer" --list-devices
for model; do
    echo
    "$peer" -m "$model" -dev "$device" -ngl 999 -fa 1 -p 4,512 -n 128 -d 0,8192
    "$cria" bench -m "$model" -dev "$device" -ngl all -p 4,512 -n 128 -d 0,8192
    "$cria" bench -m "$model" -dev "$device" -ngl all -p 512 -n 32 -r 1 --profile 2>&1
done
