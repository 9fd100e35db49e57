/* Draft lengths, on simulated machines. */
#include "engine/draft/costs.h"
#include "engine/draft/lookup.h"
#include "support/check.h"

typedef double machine(int tokens);

static double memory_bound(int tokens)
{
    return 1 + 0.02 * tokens;
}

static double compute_bound(int tokens)
{
    return tokens;
}

/* Up to four tokens are cheap, and more take a kernel that starts high. */
static double two_kernels(int tokens)
{
    return tokens <= 4 ? 0.9 + 0.1 * tokens : 2.4 + 0.05 * tokens;
}

/* The length that one request settles on, while the machine slows down threefold. */
static int settle(machine *seconds, double chance, double pass)
{
    cria_costs costs = {0};
    cria_proposal proposal = {.most = CRIA_MAX_DRAFT, .needs_passes = pass > 0};
    for (int i = 0; i < proposal.most; i++)
        proposal.chance[i] = chance * (i ? proposal.chance[i - 1] : 1);
    cria_costs_note_step(&costs, 1, 1, seconds(1));
    for (int step = 0; step < 200; step++) {
        const double load = 1 + step / 100.0;
        cria_choose_lengths(&costs, &proposal, 1, CRIA_MAX_DRAFT);
        if (proposal.length && pass > 0) cria_costs_note_pass(&costs, pass * load);
        cria_costs_note_step(&costs, 1, 1 + proposal.length, seconds(1 + proposal.length) * load);
    }
    return proposal.length;
}

static void lengths_follow_cost_and_acceptance(void **state)
{
    (void)state;
    assert_in_range(settle(memory_bound, 0.99, 0), 24, CRIA_MAX_DRAFT);
    assert_int_equal(settle(memory_bound, 0.02, 0), 0);
    assert_int_equal(settle(compute_bound, 0.8, 0), 0);
    assert_int_equal(settle(two_kernels, 0.7, 0), 3);
    assert_in_range(settle(two_kernels, 0.98, 0), 16, CRIA_MAX_DRAFT);
    assert_in_range(settle(memory_bound, 0.7, 0.3), 1, 2);
    assert_int_equal(settle(memory_bound, 0.7, 3), 0);
}

static void room_goes_to_the_likeliest(void **state)
{
    (void)state;
    cria_proposal proposals[] = {{.most = 3, .chance = {0.9, 0.5, 0.4}},
                                 {.most = 3, .chance = {0.95, 0.9, 0.85}},
                                 {.least = 1, .most = 2, .chance = {0.01, 0.01}}};
    cria_choose_lengths(&(cria_costs){0}, proposals, 3, 5);
    assert_int_equal(proposals[0].length, 1);
    assert_int_equal(proposals[1].length, 3);
    assert_int_equal(proposals[2].length, 1);
}

static void lookup_takes_the_longest_match(void **state)
{
    (void)state;
    int32_t tokens[16] = {1, 2, 3, 4, 5, 9, 2, 3, 7, 1, 2, 3};
    cria_lookup lookup = {0};
    cria_lookup_follow(&lookup, tokens, 12);
    cria_lookup_draft(&lookup, tokens, 3);
    assert_memory_equal(tokens + 12, ((int32_t[]){4, 5, 9}), 3 * sizeof *tokens);
}

static void lookup_learns_that_it_is_wrong(void **state)
{
    (void)state;
    int32_t tokens[400];
    for (int i = 0; i < 400; i++) tokens[i] = i % 5 == 4 ? 10 + i : i % 5;
    cria_lookup lookup = {0};
    cria_lookup_follow(&lookup, tokens, 9);
    assert_true(cria_lookup_chance(&lookup, 0) > 0.4);
    cria_lookup_follow(&lookup, tokens, 399);
    assert_true(cria_lookup_chance(&lookup, 0) < 0.05);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lengths_follow_cost_and_acceptance),
        cmocka_unit_test(room_goes_to_the_likeliest),
        cmocka_unit_test(lookup_takes_the_longest_match),
        cmocka_unit_test(lookup_learns_that_it_is_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
