// The first half of attention on the matrix units: from queries and keys to a segment's weights.
// Logits are exponents of two here.

const float LOG2_E = 1.442695041, LN_2 = 0.6931471806;
const uint KEY_TILES = LANES / F16_M;

Sums scores[KEY_TILES * TILES];

// Each query is scaled to just under 2^15 by a power of two, so that none overflows. The last is
// repeated to pad the tile. It borrows `peaks`, for the largest magnitudes.
void stage_queries()
{
    const uint sharers = THREADS / QUERIES, q = thread() / sharers, octets = KEY_SIZE / 8;
    ConstantQuads from = ConstantQuads(query_address(min(q, t.queries - 1)));
    const uint first = q < QUERIES ? thread() % sharers : KEY_OCTETS;
    number_columns();
    float peak = 0;
    ROLLED (uint done = first; done < octets; done += 4 * sharers)
        EACH (i, 8) {
            const uint octet = min(done + i / 2 * sharers, octets - 1);
            const vec4 x = abs(uintBitsToFloat(from.at[2 * octet + i % 2]));
            peak = max(max(peak, max(x.x, x.y)), max(x.z, x.w));
        }
    if (q < QUERIES) raise_peak(q, peak);
    barrier();
    const float scale = a.scale * LOG2_E;
    const uint exponent = max(floatBitsToUint(peak_of(q % QUERIES) * scale) >> 23 & 255, 64);
    const float factor = scale * uintBitsToFloat(268 - exponent << 23);
    ROLLED (uint octet = first; octet < KEY_OCTETS; octet += sharers) {
        uvec4 x;
        EACH (i, 2) {
            const vec4 four = uintBitsToFloat(from.at[2 * min(octet, octets - 1) + i]) * factor;
            x[2 * i] = to_f16_pair(four.xy), x[2 * i + 1] = to_f16_pair(four.zw);
        }
        scaled_queries[q * QUERY_PITCH + octet] = octet < octets ? x : uvec4(0);
    }
    barrier();
    if (first == 0) {
        units[q] = uintBitsToFloat(exponent - 14 << 23);
        peaks[q] = rank_of(-INFINITY);
    }
    barrier();
}

void multiply_keys(uint first)
{
    EACH (step, RUN * 8 / F16_K) {
        const uint quad = step * F16_K / 8;
        State keys[KEY_TILES];
        EACH (k, KEY_TILES)
            coopMatLoad(keys[k], blocks, own_block() + k * F16_M * KEY_PITCH + quad, KEY_PITCH,
                        BY_LINE);
        EACH (tile, TILES) {
            Queries queries;
            coopMatLoad(queries, scaled_queries, tile * F16_N * QUERY_PITCH + first + quad,
                        QUERY_PITCH, BY_COLUMN);
            EACH (k, KEY_TILES)
                scores[k * TILES + tile] =
                    coopMatMulAdd(keys[k], queries, scores[k * TILES + tile]);
        }
    }
}

// Even a subgroup with no keys meets every barrier, since lavapipe takes each for the group's.
void score(Segment g)
{
    EACH (i, KEY_TILES * TILES) scores[i] = Sums(0);
    const gpu_state keys = a.sources[g.source].keys;
    const uint64_t key = own_place(g, keys.rows);
    EACH (i, RUN) next[i] = fetch_octet(KEY_TYPE, keys, key, 0, RUN, i);
    ROLLED (uint first = 0; first < KEY_OCTETS; first += RUN) {
        subgroup_barrier();
        EACH (i, RUN) blocks[own_block() + lane() * KEY_PITCH + i] = halves_of(KEY_TYPE, next[i]);
        if (first + RUN < KEY_OCTETS)
            EACH (i, RUN) next[i] = fetch_octet(KEY_TYPE, keys, key, first + RUN, RUN, i);
        subgroup_barrier();
        if (meets(g.lines, subgroup() * LANES, LANES)) multiply_keys(first);
    }
}

void mask_scores(Segment g)
{
    const Sums lines = number_lines();
    EACH (tile, TILES)
        EACH (i, columns.length()) {
            const uvec2 seen = lines_seen(g, query_at(tile, i) / t.heads);
            EACH (k, KEY_TILES) {
                const bool sees = holds(seen, subgroup() * LANES + k * F16_M + uint(lines[i]));
                scores[k * TILES + tile][i] = sees ? scores[k * TILES + tile][i] : -INFINITY;
            }
        }
}

// On Radeons and Arcs all of a lane's elements are of one query, which the compiler can see.
void find_peaks()
{
    const uint last = uint(columns.length()) - 1;
    EACH (tile, TILES) {
        float peak = -INFINITY;
        EACH (i, last + 1) {
            EACH (k, KEY_TILES) peak = max(peak, scores[k * TILES + tile][i]);
            const bool ends = i == last || query_at(tile, i) != query_at(tile, min(i + 1, last));
            if (ends) raise_peak(query_at(tile, i), peak);
            peak = ends ? -INFINITY : peak;
        }
    }
}

float largest_logit(uint q) { return larger(peak_of(q) * units[q], -1e38); }

void weigh()
{
    EACH (tile, TILES) {
        EACH (i, columns.length()) {
            const float unit = units[query_at(tile, i)], peak = largest_logit(query_at(tile, i));
            EACH (k, KEY_TILES)
                scores[k * TILES + tile][i] = exp2(fused(scores[k * TILES + tile][i], unit, -peak));
        }
        EACH (k, KEY_TILES)
            coopMatStore(Weights(scores[k * TILES + tile]), weights,
                         tile * F16_N * WEIGHT_PITCH + (subgroup() * LANES + k * F16_M) / 8,
                         WEIGHT_PITCH, BY_COLUMN);
    }
}

// Of the weights as they were rounded.
Mass mass_of(uint q)
{
    vec4 sums = vec4(0);
    ROLLED (uint first = 0; first < GPU_SEGMENT / 8; first += 4)
        EACH (i, 4) {
            const uvec4 x = weights[q * WEIGHT_PITCH + first + i];
            EACH (j, 4) sums[j] = sums[j] + unpackHalf2x16(x[j]).x + unpackHalf2x16(x[j]).y;
        }
    return Mass(largest_logit(q) * LN_2, (sums.x + sums.y) + (sums.z + sums.w));
}
