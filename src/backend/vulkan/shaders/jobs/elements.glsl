// The row jobs that work element by element (cpu/op/elementwise.c).

#define EACH_STRETCH(at, w, width)                                                                 \
    ROLLED (uint at = (w).slice * STRETCH + (w).id; at < (width); at += (w).slices * STRETCH)

// The values move down through x[0], so that the function's code is there only once.
void map_job(gpu_map_arguments a, Worker w)
{
    EACH_STRETCH (at, w, a.y.width) {
        float x[AT_ONCE] = load_spaced(address_of(a.x, w.row), at, ROW_THREADS, a.y.width);
        ROLLED (uint i = at; i < min(at + STRETCH, a.y.width); i += ROW_THREADS) {
            FLOAT_AT(address_of(a.y, w.row), i) =
                function(a.function, x[0] * a.before) * a.after + a.offset;
            UNROLLED (uint j = 1; j < AT_ONCE; j++) x[j - 1] = x[j];
        }
    }
}

// Counts in steps of ROW_THREADS as (quotient, remainder) by `size`, with no further division.
uvec2 counted(uint x, uint size) { return uvec2(x / size, x % size); }

uvec2 advanced(uvec2 at, uvec2 step, uint size)
{
    at += step;
    return at.y < size ? at : at + uvec2(1, -size);
}

// Value i goes with the other's i / repeat % width.
void binary_job(gpu_binary_arguments a, Worker w)
{
    const uint others = a.other.width;
    uvec2 step = counted(ROW_THREADS, a.repeat);
    step.x %= others;
    EACH_STRETCH (at, w, a.y.width) {
        float x[AT_ONCE] = load_spaced(address_of(a.x, w.row), at, ROW_THREADS, a.y.width);
        uvec2 from = counted(at, a.repeat);
        from.x %= others;
        UNROLLED (uint j = 0; j < AT_ONCE; j++) {
            const float other = FLOAT_AT(address_of(a.other, w.row), from.x);
            x[j] = a.multiplies != 0 ? x[j] * other : x[j] + other;
            from = advanced(from, step, a.repeat);
            if (from.x >= others) from.x -= others;
        }
        store_spaced(address_of(a.y, w.row), at, ROW_THREADS, a.y.width, x);
    }
}

void copy_job(gpu_copy_arguments a, Worker w)
{
    const uvec2 step = counted(ROW_THREADS, a.size);
    EACH_STRETCH (at, w, a.pieces * a.size) {
        uint words[AT_ONCE];
        uvec2 from = counted(at, a.size), to = from;
        UNROLLED (uint j = 0; j < AT_ONCE; j++, from = advanced(from, step, a.size))
            words[j] =
                WORD_AT(address_of(a.x, w.row), min(from.x, a.pieces - 1) * a.x_step + from.y);
        UNROLLED (uint j = 0; j < AT_ONCE; j++, to = advanced(to, step, a.size))
            if (to.x < a.pieces) WORD_AT(address_of(a.y, w.row), to.x * a.y_step + to.y) = words[j];
    }
}

// Four columns of output `piece`, from four inputs at a time. Adding to -0 changes nothing.
vec4 mix_columns(gpu_mix_arguments a, uint row, uint piece, uvec4 columns, uint width)
{
    vec4 sums = vec4(-0.0);
    ROLLED (uint first = 0; first < a.inputs; first += 4) {
        vec4 x[4], factors;
        UNROLLED (uint i = 0; i < 4; i++) {
            const uint from = min(first + i, a.inputs - 1);
            const uint at = a.transposed != 0 ? from * a.outputs + piece : piece * a.inputs + from;
            factors[i] = FLOAT_AT(address_of(a.factors, row), at);
            UNROLLED (uint j = 0; j < 4; j++)
                x[i][j] = FLOAT_AT(address_of(a.x, row), from * width + columns[j]);
        }
        UNROLLED (uint i = 0; i < 4; i++)
            UNROLLED (uint j = 0; j < 4; j++) {
                const float sum = fused(x[i][j], factors[i], sums[j]);
                sums[j] = first + i < a.inputs ? sum : sums[j];
            }
    }
    return sums;
}

void mix_job(gpu_mix_arguments a, Worker w)
{
    const uint width = a.outputs == 1 ? a.y.width : a.x.width / a.inputs;
    ROLLED (uint piece = 0; piece < a.outputs; piece++)
        ROLLED (uint at = w.id; at < width; at += 4 * ROW_THREADS) {
            const uvec4 columns = at + uvec4(0, 1, 2, 3) * ROW_THREADS;
            const vec4 sums = mix_columns(a, w.row, piece, min(columns, width - 1), width);
            UNROLLED (uint j = 0; j < 4; j++)
                if (columns[j] < width)
                    FLOAT_AT(address_of(a.y, w.row), piece * width + columns[j]) = sums[j];
        }
}

// Saves the inputs that a tentative token gives to a recurrence, or puts them back for a replay.
void log_job(gpu_log_arguments a, Worker w)
{
    const uint64_t line = Rows(a.rows).at[w.row].log;
    ROLLED (uint i = 0, at = a.offset; line != 0 && i < 6; at += a.inputs.of[i++].width) {
        const gpu_value own = a.inputs.of[i], logged = gpu_value(line + 4 * at, 0, own.width);
        if (own.stride == 0) continue;
        copy_job(gpu_copy_arguments(a.restores != 0 ? logged : own, a.restores != 0 ? own : logged,
                                    1, own.width, 0, 0),
                 w);
    }
}
