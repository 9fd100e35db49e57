#!/bin/bash
# usage: bench/gpu.sh LLAMA_BENCH MODEL.gguf...
# On a machine with a GPU: checks it, then times cria beside a llama-bench built for the same API.
# What it prints is all that a report needs. It uses no network, and takes under ten minutes.
#
# DEVICE is the first that cria lists, unless set. So may be CRIA (build/cria), LIMIT (570 seconds in
# all), SIZES (of the timed runs), and STEPS (any of: selftest sanitizer hashes speed profile).
set -uo pipefail
[ $# -ge 2 ] || { sed -n 's/^# usage/usage/p' "$0" >&2; exit 2; }
cria=${CRIA:-$(dirname "$0")/../build/cria} peer=$1 limit=${LIMIT:-570}
shift
read -ra sizes <<<"${SIZES:--p 4,512 -n 128 -d 0,8192 -r 3}"
device=${DEVICE:-$("$cria" --list-devices | sed -n 's/^  \([A-Za-z]*[0-9]*\): .*/\1/p' | head -1)}
[ -n "$device" ] || { echo "cria finds no GPU; see $cria --list-devices" >&2; exit 1; }
on_gpu=(-dev "$device" -ngl all)

# A folder of its own makes the first start a real one.
XDG_CACHE_HOME=$(mktemp -d)
export XDG_CACHE_HOME
trap 'rm -rf "$XDG_CACHE_HOME"' EXIT
problems=()

# Runs a command for at most that share, in percent, of the limit, and never past its end.
within() {
    local seconds=$((limit * $1 / 100 < limit - SECONDS ? limit * $1 / 100 : limit - SECONDS))
    shift
    ((seconds > 0)) || return 124
    timeout --foreground --kill-after 5 "$seconds" "$@"
}

# Runs a command under a heading. A failure is noted, and the report goes on.
try() {
    printf '\n== %s (at %d s)\n' "$1" "$SECONDS"
    "${@:2}" 2>&1
    case $? in
    0) ;;
    124 | 137) problems+=("$1: out of time") ;;
    *) problems+=("$1: FAILED") ;;
    esac
}

hash_logits() {
    seq 1 150 | within 10 "$cria" logits --tokens /dev/stdin -o /dev/stdout -m "$@" | cksum
}

# Takes a model, and sets of flags that must all give its logits the same bits.
same_bits() {
    local model=$1 first='' flags words hash
    for flags in "${@:2}"; do
        read -ra words <<<"$flags"
        hash=$(hash_logits "$model" "${words[@]}" 2>"$XDG_CACHE_HOME/log") ||
            { local status=$?; cat "$XDG_CACHE_HOME/log"; return $status; }
        printf '%-24s %s (at %d s)\n' "$hash" "$flags" "$SECONDS"
        # Equal bits prove nothing of a kernel that was replaced.
        ! grep -E 'their check|the CPU runs' "$XDG_CACHE_HOME/log" || return 1
        [ "$hash" = "${first:=$hash}" ] || return 1
    done
}

step_selftest() {
    try "self-test" within 25 "$cria" selftest -dev "$device"
}

# Vulkan's validation layer objects only in words.
validated() {
    VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation VK_LAYER_VALIDATE_SYNC=1 within 24 "$@" |
        awk '/Validation Error/ { wrong = 1 } NR <= 100; END { exit wrong }'
}

step_sanitizer() {
    local check=("$cria" selftest -dev "$device" "${sample[@]}")
    local sanitize=(compute-sanitizer --error-exitcode 1 --print-limit 10 --tool)
    if [[ $device = CUDA* ]] && command -v compute-sanitizer >/dev/null; then
        try "memcheck" within 12 "${sanitize[@]}" memcheck "${check[@]}"
        try "racecheck" within 12 "${sanitize[@]}" racecheck "${check[@]}"
    elif [[ $device = Vulkan* && $(VK_LOADER_DEBUG=layer validated "$cria" --list-devices 2>&1) =~ Insert.*KHRONOS_validation ]]; then
        try "validation layer" validated "${check[@]}"
    else
        printf "\n== no sanitizer: it needs compute-sanitizer on CUDA, or Vulkan's validation layer\n"
    fi
}

# A Vulkan device need not round as the CPU does. Its first start finds out, and then says how not.
portable_bits() {
    same_bits "$1" "-dev none" "-dev $device -ngl all --arithmetic portable -ub "{512,7,1}
    local status=$?
    [[ $device = Vulkan* ]] && grep -q "cannot give the CPU's bits" "$XDG_CACHE_HOME/log" && return
    return $status
}

step_hashes() {
    local own="-dev $device -ngl all" model
    for model; do
        try "the CPU's bits: $model" portable_bits "$model"
        try "the same bits in any batch: $model" same_bits "$model" "$own -ub "{512,7,1}
    done
}

step_speed() {
    for model; do
        try "cria: $model" within 20 "$cria" bench -m "$model" "${on_gpu[@]}" "${sizes[@]}"
        try "llama.cpp: $model" within 20 "$peer" -m "$model" -dev "$device" -ngl 999 -fa 1 "${sizes[@]}"
    done
}

step_profile() {
    for model; do
        try "profile: $model" within 10 "$cria" bench -m "$model" "${on_gpu[@]}" "${sizes[@]}" -r 1 --profile
    done
}

sample=(weights-q4_k weights-q8_0 idle-experts gated-attention routers wide-delta-net) # Of the cases.
try "devices" "$cria" --list-devices
for step in ${STEPS:-selftest sanitizer hashes speed profile}; do
    "step_$step" "$@" || problems+=("$step: FAILED")
done
printf '\n== %d problems, in %d s\n' ${#problems[@]} "$SECONDS"
((${#problems[@]} == 0)) || { printf '%s\n' "${problems[@]}"; exit 1; }
