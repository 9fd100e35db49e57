// Products in f32, each summed in order by one thread, as the CPU's `dots` are. A group multiplies
// its lines by a block of rows that it has decoded, once for all of them. A thread has four of the
// block's columns for several lines, so one load from shared memory feeds up to ten multiply-adds.

// Few queries leave room for a deeper block, and so for more loads under way.
const uint DEPTH = QUERIES > 8 ? 16 : 32, RUN = DEPTH / 8, OWN_LINES = QUERIES / 4;

// In quads. They are padded, to spread them over the banks.
const uint LINE = GPU_SEGMENT / 4 + 1, KEY_PITCH = GPU_SEGMENT / 4 + 2;

shared vec4 lines[QUERIES * LINE];
shared vec4 block[DEPTH * KEY_PITCH];

vec4 sums[OWN_LINES];
Octet next[RUN];

// Where `width` columns are shared out, a thread has `width` / 128 of OWN_LINES.
uint own_line(uint width, uint i) { return (i * THREADS + thread()) / (width / 4); }
uint own_quad(uint width) { return thread() % (width / 4); }
uint own_lines(uint width) { return OWN_LINES * width / 128; }

void clear_sums()
{
    UNROLLED (uint i = 0; i < OWN_LINES; i++) sums[i] = vec4(0);
}

void fetch_run(uint type, gpu_state state, uint64_t place, uint first)
{
    UNROLLED (uint i = 0; i < RUN; i++) next[i] = fetch_octet(type, state, place, first, RUN, i);
}

// Takes the block, and the lines from quad `first` on. Keys lie in squares of four by four, which
// are transposed.
void multiply(uint width, uint first, bool keys)
{
    const uint pitch = keys ? KEY_PITCH : width / 4 + 1;
    ROLLED (uint step = 0; step < DEPTH * 32 / width; step++) {
        mat4 x;
        UNROLLED (uint k = 0; k < 4; k++) x[k] = block[(4 * step + k) * pitch + own_quad(width)];
        if (keys) x = transpose(x);
        UNROLLED (uint i = 0; i < own_lines(width); i++) {
            const vec4 factors = lines[own_line(width, i) * LINE + first + step];
            UNROLLED (uint k = 0; k < 4; k++) sums[i] = fused(x[k], vec4(factors[k]), sums[i]);
        }
    }
}

// Their 128 columns from `first` on. The last of the `count` is repeated.
void stage_lines(uint first_query, uint count, uint first)
{
    const uint column = first + 4 * own_quad(128);
    UNROLLED (uint i = 0; i < OWN_LINES; i++) {
        const uint q = own_line(128, i);
        Vector from = Vector(query_address(first_query + min(q, count - 1)) +
                             4 * min(column, (KEY_SIZE - 1) / 4 * 4));
        vec4 x;
        UNROLLED (uint j = 0; j < 4; j++) {
            const bool real = column + (KEY_SIZE % 4 != 0 ? j : 0) < KEY_SIZE;
            const float loaded = from.at[real || KEY_SIZE % 4 == 0 ? j : 0];
            x[j] = real ? loaded : 0;
        }
        lines[q * LINE + own_quad(128)] = x;
    }
}

// Each thread brings one key. Leaves in line q, at each thread's number, query q times that
// thread's key. It starts with a barrier, and a thread has written its own quads of its own lines.
void score(uint first_query, uint count, gpu_state keys, uint64_t key)
{
    const uint slot = thread() % 4 * KEY_PITCH + thread() / 4;
    clear_sums();
    fetch_run(KEY_TYPE, keys, key, 0);
    ROLLED (uint first = 0; first < KEY_OCTETS; first += RUN) {
        barrier();
        if (first % 16 == 0) stage_lines(first_query, count, 8 * first);
        UNROLLED (uint i = 0; i < 2 * RUN; i++)
            block[4 * i * KEY_PITCH + slot] = decode_octet(KEY_TYPE, next[i / 2], i % 2);
        if (first + RUN < KEY_OCTETS) fetch_run(KEY_TYPE, keys, key, first + RUN);
        barrier();
        multiply(128, first % 16 * 2, true);
    }
    barrier();
    UNROLLED (uint i = 0; i < OWN_LINES; i++)
        lines[own_line(128, i) * LINE + own_quad(128)] = sums[i];
}
