// The short convolution (cpu/op/convolution.c). The state is the latest inputs, one row per token,
// the oldest first.

const uint TAPS_AT_ONCE = 4;

uint history_of(gpu_convolution_arguments a) { return (a.taps - 1) * a.dilation; }

// Input number `at`, counting those in the state first.
float input_at(gpu_convolution_arguments a, gpu_span span, uint channel, uint at)
{
    const uint history = history_of(a);
    const uint64_t row = at < history ? span.before + (a.state + 4 * at * a.y.width)
                                      : address_of(a.x, row_of(span, at - history));
    return FLOAT_AT(row, channel);
}

void save_inputs(gpu_convolution_arguments a, gpu_span span, uint channel, uint64_t block,
                 uint tokens)
{
    const uint history = block != 0 ? history_of(a) : 0;
    ROLLED (uint first = 0; first < history; first += TAPS_AT_ONCE) {
        float x[TAPS_AT_ONCE];
        UNROLLED (uint i = 0; i < TAPS_AT_ONCE; i++)
            x[i] = input_at(a, span, channel, tokens + min(first + i, history - 1));
        UNROLLED (uint i = 0; i < TAPS_AT_ONCE; i++)
            if (first + i < history)
                FLOAT_AT(block + a.state, (first + i) * a.y.width + channel) = x[i];
    }
}

float weigh_taps(gpu_convolution_arguments a, gpu_span span, uint channel, uint token)
{
    float sum = 0, x[TAPS_AT_ONCE], weights[TAPS_AT_ONCE];
    ROLLED (uint first = 0; first < a.taps; first += TAPS_AT_ONCE) {
        UNROLLED (uint i = 0; i < TAPS_AT_ONCE; i++) {
            const uint tap = min(first + i, a.taps - 1);
            x[i] = input_at(a, span, channel, token + tap * a.dilation);
            weights[i] = FLOAT_AT(a.weight, tap * a.y.width + channel);
        }
        UNROLLED (uint i = 0; i < TAPS_AT_ONCE; i++) {
            const float more = fused(x[i], weights[i], sum);
            sum = first + i < a.taps ? more : sum;
        }
    }
    return sum;
}

// One channel over a chunk. Only the first chunk reaches back into the state, and so renews it.
void convolve(gpu_convolution_arguments a, gpu_span span, uint channel, uint chunk)
{
    ROLLED (uint t = chunk * a.chunk; t < min((chunk + 1) * a.chunk, span.count); t++)
        FLOAT_AT(address_of(a.y, row_of(span, t)), channel) =
            function(a.function, weigh_taps(a, span, channel, t));
    ROLLED (uint ends = 0; chunk == 0 && ends < 2; ends++)
        save_inputs(a, span, channel, ends != 0 ? span.after : span.snapshot,
                    ends != 0 ? span.count : span.snapshot_at);
}
