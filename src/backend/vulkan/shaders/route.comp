#version 460
// A workgroup routes one token. Each expert counts those that beat it, and so learns its place.
#include "common.glsl"
#include "functions.glsl"

layout(local_size_x = 256) in;
ARGUMENTS(gpu_route_arguments);

const uint SOFTMAX = 1, SIGMOIDS = 2, SOFTMAX_AFTER = 3, SQRT_SOFTPLUS = 4;

shared float scores[GPU_EXPERTS];
shared uint ranks[GPU_EXPERTS], group_ranks[GPU_EXPERTS / 2], chosen[GPU_EXPERTS];

#define EACH(i, count) for (uint i = gl_LocalInvocationIndex; i < count; i += gl_WorkGroupSize.x)

float biased(uint e) { return a.bias != 0 ? scores[e] + Vector(a.bias).at[e] : scores[e]; }

void find_scores(uint row, uint experts)
{
    EACH (e, experts) {
        float x = floats_of(a.x, row).at[e];
        if (a.function == SIGMOIDS) x = apply(SIGMOID, x);
        if (a.function == SQRT_SOFTPLUS) x = sqrt(apply(SOFTPLUS, x));
        scores[e] = x;
    }
    barrier();
    if (a.function != SOFTMAX) return;
    float top = -INFINITY, sum = 0;
    if (gl_LocalInvocationIndex < experts) {
        for (uint e = 0; e < experts; e++) top = max(top, scores[e]);
        for (uint e = 0; e < experts; e++) sum += exponential(scores[e] - top);
    }
    barrier();
    EACH (e, experts) scores[e] = exponential(scores[e] - top) / sum;
    barrier();
}

void rank_groups(uint size)
{
    EACH (g, a.groups) {
        float best = -INFINITY, second = -INFINITY;
        for (uint e = g * size; e < (g + 1) * size; e++) {
            const float x = biased(e);
            second = max(second, min(best, x));
            best = max(best, x);
        }
        group_ranks[g] = rank_of(a.groups_by_best != 0 ? best : best + second);
    }
    barrier();
}

void choose(uint experts)
{
    const uint size = experts / a.groups;
    if (a.groups > 1) rank_groups(size);
    EACH (e, experts) {
        uint place = 0;
        for (uint g = 0, own = e / size; a.groups > 1 && g < a.groups; g++)
            place += uint(group_ranks[g] > group_ranks[own] ||
                          group_ranks[g] == group_ranks[own] && g < own);
        ranks[e] = rank_of(place < a.groups_used ? biased(e) : -INFINITY);
    }
    barrier();
    EACH (e, experts) {
        const uint own = ranks[e];
        uint place = 0;
        for (uint other = 0; other < experts; other++)
            place += uint(other < e ? ranks[other] >= own : ranks[other] > own);
        chosen[place] = e;
    }
}

// A damaged table of ids shows as NaN in the logits.
float picked(uint c, float top)
{
    const float score = chosen[c] < a.x.width ? scores[chosen[c]] : NAN;
    return a.function == SOFTMAX_AFTER ? exponential(score - top) : score;
}

void main()
{
    const uint row = gl_WorkGroupID.x, experts = a.x.width, count = a.ids.width;
    find_scores(row, experts);
    if (a.given_ids.address == 0) choose(experts);
    else
        EACH (c, count) chosen[c] = words_of(a.given_ids, row).at[c];
    barrier();

    EACH (c, count) {
        float top = -INFINITY, sum = 0;
        for (uint i = 0; i < count; i++) top = max(top, scores[min(chosen[i], experts - 1)]);
        for (uint i = 0; i < count; i++) sum += picked(i, top);
        const uint id = chosen[c] < experts ? chosen[c] : 0;
        float weight = picked(c, top);
        if (a.normalise != 0 || a.function == SOFTMAX_AFTER) weight /= sum + 1e-20;
        weight *= a.scale;
        if (a.expert_scale != 0) weight *= Vector(a.expert_scale).at[id];
        words_of(a.ids, row).at[c] = id;
        floats_of(a.weights, row).at[c] = weight;
    }
}
