// Chooses a token's experts, and weighs them (cpu/op/route.c).

// Where lists start in `room`. Ids are kept as floats. The groups' ranks go before the choice, and
// the candidates never meet it.
const uint RANKS = 0, SCORES = GPU_EXPERTS, BEST = 2 * GPU_EXPERTS, GROUP_RANKS = BEST;
const uint CANDIDATES = BEST + ROW_THREADS, CANDIDATE_RANKS = CANDIDATES + ROW_THREADS;
const uint LEADERS = CANDIDATE_RANKS + ROW_THREADS, N_LEADERS = 32;

shared uint n_candidates;

#define EACH_OF(i, count) ROLLED (uint i = thread(); i < (count); i += ROW_THREADS)

// Some of a list of `count`, from `first` on. Those past its end, which nobody is writing, are
// taken to be `absent`.
float[AT_ONCE] some_of(uint list, uint first, uint step, uint count, float absent)
{
    float x[AT_ONCE];
    UNROLLED (uint j = 0, i = first; j < AT_ONCE; j++, i += step) {
        const float listed = room[list + i];
        x[j] = i < count ? listed : absent;
    }
    return x;
}

// In order.
float sum_of(uint list, uint first, uint step, uint count)
{
    float sum = 0;
    ROLLED (uint at = first; at < count; at += AT_ONCE * step) {
        const float x[AT_ONCE] = some_of(list, at, step, count, 0);
        UNROLLED (uint j = 0; j < AT_ONCE; j++) sum += x[j];
    }
    return sum;
}

// Of the items that this thread looks after, leaving NaN out.
float largest_own(uint list, uint count)
{
    float peak = -INFINITY;
    EACH_OF (i, count) peak = larger(room[list + i], peak);
    return peak;
}

// In place. Each thread reads and leaves its own items.
void softmax(uint list, uint count)
{
    float peak = largest_of_lanes(largest_own(list, count), 16);
    peak = largest_of_lanes(from_run(peak, thread() % 16 * 16, ROW_THREADS), 16);
    EACH_OF (i, count) room[list + i] = exponential(room[list + i] - peak);
    barrier();
    const float sum = sum_of(list, thread() % SUM_LANES, SUM_LANES, count);
    const float factor = divide(1, total_of_lanes(sum));
    barrier();
    EACH_OF (i, count) room[list + i] *= factor;
}

// Where the CPU's insertion sort leaves item i, if it keeps `keep`. Nothing passes a NaN among the
// first `keep`, and a later one is never kept.
uint sorted_place(uint list, uint count, uint keep, uint i)
{
    const float own = room[list + i];
    if (is_nan(own)) return i;
    uint place = 0;
    ROLLED (uint j = 0; j < count; j++) {
        const float other = room[list + j];
        if (!is_nan(other) || j >= keep) place += uint(j < i ? other >= own : other > own);
        else if (j < i) place = j + 1;
        else break;
    }
    return place;
}

// The sum of a group's two best, or its best alone.
float rank_group(uint list, uint size, bool by_best)
{
    float first = larger(room[list + 1], room[list]);
    float second = room[list + 1] > room[list] ? room[list] : room[list + 1];
    ROLLED (uint at = 2; at < size; at += AT_ONCE) {
        const float x[AT_ONCE] = some_of(list, at, 1, size, -INFINITY);
        UNROLLED (uint j = 0; j < AT_ONCE; j++) {
            const float entrant = x[j] > second ? x[j] : NAN;
            second = entrant > first ? first : larger(entrant, second);
            first = larger(entrant, first);
        }
    }
    return first + (by_best ? 0 : second);
}

void drop_weak_groups(gpu_route_arguments a)
{
    const uint size = a.x.width / a.groups;
    barrier();
    EACH_OF (g, a.groups)
        room[GROUP_RANKS + g] = rank_group(RANKS + g * size, size, a.groups_by_best != 0);
    barrier();
    EACH_OF (i, a.x.width)
        if (sorted_place(GROUP_RANKS, a.groups, a.groups, i / size) >= a.groups_used)
            room[RANKS + i] = -INFINITY;
    barrier();
}

// The best of each run of threads is a leader. An expert with `keep` leaders above it is out, which
// leaves little more than `keep`. Returns how many; or too many, if a NaN is in the way.
uint find_candidates(uint count, uint keep)
{
    const uint run = ROW_THREADS / N_LEADERS;
    const float leader = largest_of_lanes(largest_own(RANKS, count), run);
    if (thread() % run == 0) room[LEADERS + thread() / run] = leader;
    if (thread() == 0) n_candidates = 0;
    barrier();
    EACH_OF (i, count) {
        const float rank = room[RANKS + i];
        uint above = 0;
        UNROLLED (uint j = 0; j < N_LEADERS; j++) above += uint(room[LEADERS + j] > rank);
        if (is_nan(rank) ? i >= keep : above >= keep) continue;
        const uint at = atomicAdd(n_candidates, is_nan(rank) ? ROW_THREADS + 1 : 1);
        if (at < ROW_THREADS) room[CANDIDATES + at] = i, room[CANDIDATE_RANKS + at] = rank;
    }
    barrier();
    return n_candidates;
}

void place_candidate(uint c, uint found, uint keep)
{
    const float id = room[CANDIDATES + c], rank = room[CANDIDATE_RANKS + c];
    uint place = 0;
    ROLLED (uint at = 0; at < found; at += AT_ONCE) {
        const float ids[AT_ONCE] = some_of(CANDIDATES, at, 1, found, id);
        const float ranks[AT_ONCE] = some_of(CANDIDATE_RANKS, at, 1, found, rank);
        UNROLLED (uint j = 0; j < AT_ONCE; j++)
            place += uint(ids[j] < id ? ranks[j] >= rank : ranks[j] > rank);
    }
    if (place < keep) room[BEST + place] = id;
}

void choose_experts(gpu_route_arguments a)
{
    const uint count = a.x.width, keep = a.ids.width;
    if (a.groups > 1) drop_weak_groups(a);
    const uint found = find_candidates(count, keep);
    if (found > ROW_THREADS)
        EACH_OF (i, count) {
            const uint place = sorted_place(RANKS, count, keep, i);
            if (place < keep) room[BEST + place] = i;
        }
    else if (thread() < found) place_candidate(thread(), found, keep);
}

// The biases wait in the ranks, so that one trip fetches all.
void score_experts(gpu_route_arguments a, uint row)
{
    EACH_OF (i, a.x.width) {
        float x = FLOAT_AT(address_of(a.x, row), i);
        room[RANKS + i] = a.bias != 0 ? FLOAT_AT(a.bias, i) : -0.0;
        if (a.function == CRIA_ROUTER_SIGMOID || a.function == CRIA_ROUTER_SQRT_SOFTPLUS)
            x = function(a.function == CRIA_ROUTER_SIGMOID ? CRIA_FN_SIGMOID : CRIA_FN_SOFTPLUS, x);
        room[SCORES + i] = a.function == CRIA_ROUTER_SQRT_SOFTPLUS ? square_root(x) : x;
    }
    if (a.function == CRIA_ROUTER_SOFTMAX) softmax(SCORES, a.x.width);
    EACH_OF (i, a.x.width) room[RANKS + i] += room[SCORES + i];
}

// The chosen experts' scores take the place of the ranks.
void route_job(gpu_route_arguments a, Worker w)
{
    const uint chosen = a.ids.width;
    barrier();
    score_experts(a, w.row);
    if (a.given_ids.width == 0) choose_experts(a);
    barrier();
    EACH_OF (c, chosen) {
        // A damaged table of ids shows as NaN in the logits.
        const uint id = a.given_ids.width != 0 ? WORD_AT(address_of(a.given_ids, w.row), c)
                                               : uint(room[BEST + c]);
        const uint valid = id < a.x.width ? id : 0;
        room[RANKS + c] = id < a.x.width ? room[SCORES + valid] : NAN;
        room[BEST + c] = valid;
        WORD_AT(address_of(a.ids, w.row), c) = valid;
    }
    if (a.function == CRIA_ROUTER_SOFTMAX_AFTER) softmax(RANKS, chosen);
    barrier();
    EACH_OF (c, chosen) {
        float weight = room[RANKS + c];
        if (a.normalise != 0) weight = divide(weight, sum_of(RANKS, 0, 1, chosen) + 1e-20);
        weight *= a.scale;
        if (a.expert_scale != 0) weight *= FLOAT_AT(a.expert_scale, uint(room[BEST + c]));
        FLOAT_AT(address_of(a.weights, w.row), c) = weight;
    }
}
