// Stages a token's inputs for the products that follow.
#include "../product/stage.glsl"
#include "../product/halves.glsl"

void stage_job(const gpu_inputs a, const Worker w)
{
    const uint64_t to = a.staged + uint64_t(w.row) * (a.per_token * a.pieces * GPU_CHUNK_BYTES);
    if (a.form == GPU_FORM_F16 || a.form == GPU_FORM_BF16)
        stage_halves(a, address_of(a.x, w.row), to, a.per_token, w.id, ROW_THREADS);
    else stage_inputs(a, address_of(a.x, w.row), to, a.per_token, w.id, ROW_THREADS);
}
