// The row jobs that sum along pieces of a row: norms and dots.
//
// A piece's 16 virtual lanes are chains, which only 16 threads can work on. So a team of runs of 16
// takes a piece: each run fetches some of it into shared memory, and the first sums them all. A
// piece that is longer than a stretch takes several turns.

const uint RUN = SUM_LANES * AT_ONCE; // The values that a run holds.

// What is summed.
const uint VALUES = 0, SQUARES = 1, PRODUCTS = 2;

// Sizes are powers of two, since a division would take as long as a short sum.
struct Team {
    uint threads, turn; // `turn` is the values that they hold.
    uint number, count; // Of teams.
    uint own;           // Where in a turn this thread's values start.
};

Team form_team(uint values)
{
    const uint shift = min(findMSB((values - 1) | (RUN - 1)) - 2, 8), threads = 1 << shift;
    const uint member = thread() & (threads - 1);
    return Team(threads, threads * AT_ONCE, thread() >> shift, ROW_THREADS >> shift,
                member / SUM_LANES * RUN + member % SUM_LANES);
}

// What a thread holds of a turn. Only PRODUCTS has `others`.
struct Held {
    float values[AT_ONCE], others[AT_ONCE];
};

// Four of a thread's values lie together, so that they are read as one.
uint held_at(uint holder, uint j) { return (j / 4 * ROW_THREADS + holder) * 4 + j % 4; }

// What this thread's place in a later run holds.
Held read_run(uint run, uint what)
{
    Held x;
    UNROLLED (uint j = 0; j < AT_ONCE; j++) {
        const uint at = held_at(thread() + run * SUM_LANES, j);
        x.values[j] = room[at];
        x.others[j] = what == PRODUCTS ? room[STRETCH + at] : 0;
    }
    return x;
}

float add_run(float sum, Held x, uint what)
{
    UNROLLED (uint j = 0; j < AT_ONCE; j++)
        sum = fused(x.values[j],
                    what == SQUARES  ? x.values[j]
                    : what == VALUES ? 1
                                     : x.others[j],
                    sum);
    return sum;
}

// Adds a turn, of which `left` values exist, to the first run's sums.
float add_turn(float sum, Team t, uint what, Held x, uint left)
{
    const uint last = (min(left, t.turn) - 1) / RUN;
    if (last > 0) {
        barrier();
        UNROLLED (uint j = 0; j < AT_ONCE; j++) {
            const uint at = held_at(thread(), j);
            room[at] = x.values[j];
            if (what == PRODUCTS) room[STRETCH + at] = x.others[j];
        }
        barrier();
    }
    if (t.own >= SUM_LANES) return sum;
    ROLLED (uint run = 0; run < last; run += 2) { // Each arrives while the one before is added.
        const Held odd = read_run(run + 1, what);
        sum = add_run(sum, x, what);
        x = read_run(min(run + 2, last), what);
        sum = add_run(sum, odd, what);
    }
    return last % 2 == 0 ? add_run(sum, x, what) : sum;
}

// A team without a piece repeats the last, and writes nothing.
void dot_job(gpu_dot_arguments a, Worker w)
{
    const uint size = a.x.width / a.y.width, filled = ceil_div(size, SUM_LANES) * SUM_LANES;
    const Team t = form_team(size);
    ROLLED (uint first = 0; first < a.y.width; first += t.count) {
        const uint piece = first + t.number, start = 4 * min(piece, a.y.width - 1) * size;
        float sum = 0;
        ROLLED (uint at = 0; at < size; at += t.turn) {
            const uint own = at + t.own;
            float x[AT_ONCE] = load_spaced(address_of(a.x, w.row) + start, own, SUM_LANES, size);
            float other[AT_ONCE] =
                load_spaced(address_of(a.other, w.row) + start, own, SUM_LANES, size);
            // Where the CPU adds nothing, a sum of -0 must stay so.
            UNROLLED (uint j = 0, i = own; j < AT_ONCE; j++, i += SUM_LANES)
                if (i >= size) x[j] = i < filled ? 0 : -0.0, other[j] = 0;
            sum = add_turn(sum, t, PRODUCTS, Held(x, other), size - at);
        }
        sum = total_of_lanes(sum);
        if (piece < a.y.width && t.own == 0) FLOAT_AT(address_of(a.y, w.row), piece) = sum;
    }
}

// One thread's share of a group of a norm.
struct Share {
    uint first, first_weight; // Where the group starts.
    uint at;                  // The turn that is at hand.
    float values[AT_ONCE], weights[AT_ONCE];
};

// Weights come from further away, so they are asked for with the first pass.
void fetch_turn(inout Share s, gpu_norm_arguments a, uint row, Team t, uint at)
{
    if (at == s.at) return;
    s.at = at;
    s.values =
        load_spaced(address_of(a.x, row), s.first + at + t.own, SUM_LANES, s.first + a.group);
    if (a.weight != 0)
        s.weights =
            load_spaced(a.weight, s.first_weight + at + t.own, SUM_LANES, s.first_weight + a.group);
}

void write_turn(Share s, gpu_norm_arguments a, uint row, Team t, float x[AT_ONCE], float factor)
{
    const uint own = s.at + t.own;
    UNROLLED (uint j = 0; j < AT_ONCE; j++) x[j] *= factor;
    if (a.weight != 0)
        UNROLLED (uint j = 0; j < AT_ONCE; j++) x[j] *= s.weights[j];
    if (a.bias != 0) {
        const float biases[AT_ONCE] =
            load_spaced(a.bias, s.first_weight + own, SUM_LANES, s.first_weight + a.group);
        UNROLLED (uint j = 0; j < AT_ONCE; j++) x[j] += biases[j];
    }
    store_spaced(address_of(a.y, row), s.first + own, SUM_LANES, s.first + a.group, x);
}

// The passes share their code. The last goes backwards, from the turn that is still at hand.
void norm_group(gpu_norm_arguments a, uint row, Team t, uint first, bool writes)
{
    const uint WRITING = 2, last = (a.group - 1) & ~(t.turn - 1);
    Share s;
    s.first = first, s.at = ~0u;
    s.first_weight = a.weight_size > a.group ? first % a.weight_size : 0;
    float mean = 0, factor = 0;
    ROLLED (uint pass = a.kind == CRIA_NORM_LAYER ? VALUES : SQUARES;; pass++) {
        float sum = 0;
        ROLLED (uint at = 0; at <= last; at += t.turn) {
            fetch_turn(s, a, row, t, pass == WRITING ? last - at : at);
            float x[AT_ONCE];
            UNROLLED (uint j = 0; j < AT_ONCE; j++)
                x[j] = s.at + t.own + j * SUM_LANES < a.group ? s.values[j] - mean : 0;
            if (pass != WRITING)
                sum =
                    add_turn(sum, t, pass == SQUARES ? SQUARES : VALUES, Held(x, x), a.group - at);
            else if (writes) write_turn(s, a, row, t, x, factor);
        }
        if (pass == WRITING) break;
        sum = total_of_lanes(sum);
        if (t.threads > SUM_LANES) sum = from_run(sum, 0, t.threads);
        if (a.kind != CRIA_NORM_L2) sum = divide(sum, float(a.group));
        if (pass == VALUES) mean = sum;
        else factor = divide(1, square_root(sum + a.epsilon));
    }
}

void norm_job(gpu_norm_arguments a, Worker w)
{
    const Team t = form_team(a.group);
    ROLLED (uint done = 0; done < a.y.width; done += t.count * a.group) {
        const uint first = done + t.number * a.group;
        norm_group(a, w.row, t, min(first, a.y.width - a.group), first < a.y.width);
    }
}
