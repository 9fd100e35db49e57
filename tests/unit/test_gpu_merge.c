/* Merging must not change what commands compute. Random programs run once in order, and once as
 * launches, groups and jobs that go in the worst order that a GPU is allowed. */
#include "support/check.h"

#include <string.h>

#include "backend/gpu/commands.h"
#include "base/memory.h"

/* Columns from VALUES on are scratch, whose rows each step assigns to tokens in its own way. */
enum { ROWS = 3, VALUES = 12, COLUMNS = 15, STEPS = 100, MOST_JOBS = 3 * STEPS };

typedef uint64_t memory[COLUMNS][ROWS];

typedef struct job {
    uint32_t id, from, to, shift;
    uint32_t whole; /* It reads every token's row. */
} job;

static char codes[3];
static const struct cria_gpu_kernel kernels[] = {
    {CRIA_GPU_ROWS, GPU_ROW_norm},
    {CRIA_GPU_FEW, .code = (cria_code)&codes[0]},
    {CRIA_GPU_FEW, .code = (cria_code)&codes[1]},
    {CRIA_GPU_ALONE, .code = (cria_code)&codes[2]},
};

static void run_row(memory m, const job *j, uint32_t row, uint32_t rows)
{
#define CELL(column, r) m[column][((r) + ((column) < VALUES ? 0 : j->shift)) % rows]
    uint64_t sum = j->id;
    for (uint32_t r = 0; r < rows; r++)
        if (j->whole || r == row) sum = sum * 0x9e3779b97f4a7c15 + CELL(j->from, r) + r;
    CELL(j->to, row) = sum ^ sum >> 29;
}

/* Dispatches a program, and also runs it in order. */
static void make_program(cria_gpu_run *run, memory m, uint32_t rows, uint64_t *seed)
{
    uint32_t reads[STEPS] = {0}, writes[STEPS] = {0}, id = 0;
    for (uint32_t s = 0; s < STEPS; s++) {
        job jobs[3];
        const uint32_t count = 1 + check_random(seed) % 3, shift = check_random(seed) % rows;
        for (job *j = jobs; j < jobs + count; j++) {
            const uint32_t from = check_random(seed) % COLUMNS;
            *j = (job){id++, from, (from + 1 + check_random(seed) % (COLUMNS - 1)) % COLUMNS, shift,
                       check_random(seed) % 2};
            reads[s] |= 1u << j->from;
            writes[s] |= 1u << j->to;
        }
        cria_gpu_order order = {s + 1, .rows = rows};
        for (uint32_t k = 0; k < CRIA_MIN(s, CRIA_GPU_WINDOW); k++) {
            const uint32_t o = s - k - 1;
            const uint32_t clash = (writes[s] & (reads[o] | writes[o])) | (reads[s] & writes[o]);
            order.follows |= (uint32_t)(clash != 0) << k;
            order.crosses |= (uint32_t)(clash >> VALUES != 0) << k;
        }
        if (s % 50 >= 42) order = (cria_gpu_order){0};
        for (const job *j = jobs; j < jobs + count; j++) {
            const bool beside =
                j == jobs + 1 && j->to != jobs->to && j->to != jobs->from && j->from != jobs->to;
            if (!beside) run->level++;
            cria_kernel kernel = &kernels[j->whole ? 1 + check_random(seed) % 3 : 0];
            cria_gpu_write_command(run, kernel, j, sizeof *j, (cria_grid){1, rows, 1}, &order);
            for (uint32_t row = 0; row < rows; row++) run_row(m, j, row, rows);
        }
    }
}

/* Each group runs to its end before the next starts. Only a barrier keeps its jobs in order. */
static void run_launch(memory m, const cria_gpu_merged *launch, uint32_t rows)
{
    const cria_gpu_form form = launch->first->command->kernel->form;
    const cria_gpu_member *members[MOST_JOBS];
    int count = 0;
    for (const cria_gpu_member *member = launch->first; member; member = member->next) {
        assert_ptr_equal(member->command->kernel, launch->first->command->kernel);
        members[count++] = member;
    }
    assert_in_range(count, 1,
                    form == CRIA_GPU_ROWS  ? GPU_ROW_JOBS
                    : form == CRIA_GPU_FEW ? GPU_FEW_JOBS
                                           : 1);
    for (uint32_t row = rows; row-- > 0;)
        for (int first = 0, end = 1; first < count; first = end++) {
            while (end < count && !(form == CRIA_GPU_ROWS && members[end]->waits)) end++;
            for (int i = end; i-- > first;)
                run_row(m, (const job *)members[i]->command->arguments, row, rows);
        }
}

static void merged_programs_compute_the_same(void **state)
{
    (void)state;
    int commands = 0, launches = 0, barriers = 0;
    for (uint64_t trial = 1; trial <= 300; trial++) {
        cria_gpu_run *run = cria_alloc(1, sizeof *run);
        assert_non_null(run);
        run->row_threads = GPU_ROW_THREADS;
        memory in_order = {0}, merged = {0};
        const uint32_t rows = trial % 3 ? ROWS : 1;
        make_program(run, in_order, rows, &(uint64_t){trial});
        cria_gpu_merge(run);
        for (int first = 0, end = 1; first < run->n_launches; first = end++, barriers++) {
            while (end < run->n_launches && !run->launches[end].waits) end++;
            for (int i = end; i-- > first;) run_launch(merged, &run->launches[i], rows);
        }
        assert_memory_equal(merged, in_order, sizeof merged);
        commands += run->n_commands;
        launches += run->n_launches;
        cria_free(run);
    }
    assert_in_range(launches, 1, commands * 3 / 4);
    assert_in_range(barriers, 1, launches * 19 / 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(merged_programs_compute_the_same)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
