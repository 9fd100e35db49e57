// Stages a token's inputs for the products that follow.
#include "../product/stage.glsl"

void stage_job(const gpu_inputs a, const Worker w)
{
    const uint64_t to = a.staged + uint64_t(w.row) * (a.per_token * a.pieces * GPU_CHUNK_BYTES);
    stage_inputs(a, address_of(a.x, w.row), to, a.per_token, w.id, ROW_THREADS);
}
