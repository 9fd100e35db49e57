#version 460
// Pools a group of tokens' rows into one, as cpu/op/compress.c does. A thread takes a channel.
#include "common.glsl"
#include "machine.glsl"
#include "functions.glsl"
#include "state/place.glsl"

const uint THREADS = 64, MOST_ROWS = 2 * GPU_SEGMENT, TOGETHER = 8;

layout(local_size_x = THREADS) in;

ARGUMENTS(gpu_compress_arguments);

// Where the half of each row that is pooled begins. Such rows are not interleaved.
shared uint64_t values[MOST_ROWS], scores[MOST_ROWS], biases[MOST_ROWS];

uint64_t row_at(gpu_rows state, uint token, uint position)
{
    return place_of(state, Rows(a.rows).at[token].pages[state.table], 0, position);
}

float logit_of(uint row, uint channel)
{
    return Vector(scores[row]).at[channel] + Vector(biases[row]).at[channel];
}

// The rows go some at a time, so that their loads overlap.
float peak_of(uint count, uint channel)
{
    float peak = -INFINITY;
    ROLLED (uint done = 0; done < count; done += TOGETHER)
        UNROLLED (uint i = 0; i < TOGETHER; i++)
            peak = larger(logit_of(min(done + i, count - 1), channel), peak);
    return peak;
}

// Without a bias, there are no scores, and this is the mean.
float pool(uint count, uint channel)
{
    const bool weighs = a.bias != 0;
    const float peak = weighs ? peak_of(count, channel) : 0;
    float sum = 0, y = 0;
    ROLLED (uint done = 0; done < count; done += TOGETHER) {
        vec2 rows[TOGETHER]; // A value and its logit. They move down through the first.
        UNROLLED (uint i = 0; i < TOGETHER; i++) {
            const uint row = min(done + i, count - 1);
            rows[i] = vec2(Vector(values[row]).at[channel], weighs ? logit_of(row, channel) : 0);
        }
        ROLLED (uint row = done; row < min(done + TOGETHER, count); row++) {
            const float weight = exponential(rows[0].y - peak);
            sum += weight, y += weight * rows[0].x;
            UNROLLED (uint i = 1; i < TOGETHER; i++) rows[i - 1] = rows[i];
        }
    }
    return weighs ? divide(y, sum) : y * divide(1, sum);
}

void main()
{
    const uint token = group_y(), channel = group_x() * THREADS + thread();
    const uint end = Rows(a.rows).at[token].position + 1;
    const uint count = end % a.ratio != 0 ? 0 : min((a.overlap != 0 ? 2 : 1) * a.ratio, end);
    ROLLED (uint row = thread(); row < count; row += THREADS) {
        const uint position = end - count + row;
        const uint start = a.overlap != 0 && count - row <= a.ratio ? 4 * a.y.width : 0;
        values[row] = row_at(a.values, token, position) + start;
        if (a.bias == 0) continue;
        scores[row] = row_at(a.scores, token, position) + start;
        biases[row] = a.bias + uint64_t(position % a.ratio) * (4 * a.scores.width) + start;
    }
    barrier();
    if (channel < a.y.width)
        floats_of(a.y, token).at[channel] = count == 0 ? 0 : pool(count, channel);
}
