/* A Chrome trace, for Perfetto or chrome://tracing: a track for each test, holding its batches and
 * their ops. Durations are measured. Ops are laid end to end, so a batch's bookkeeping shows as the
 * gap after its last op. */
#include "cli/bench/bench.h"

static cria_status add(bench_trace *trace, cria_buffer *events, cria_error *err)
{
    const cria_status status = events->failed
                                   ? cria_fail_memory(err)
                                   : cria_writer_add(trace->file, events->data, events->size, err);
    cria_buffer_free(events);
    return status;
}

cria_status bench_trace_open(bench_trace *trace, const char *path, cria_error *err)
{
    static const char start[] = "[{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":1,"
                                "\"args\":{\"name\":\"cria bench\"}}";
    static const cria_file_kind kind = {"a trace from cria bench", start};
    CRIA_TRY(cria_writer_create(&trace->file, &(cria_destination){path, &kind}, err));
    return cria_writer_add(trace->file, start, sizeof start - 1, err);
}

cria_status bench_trace_test(bench_trace *trace, const bench_result *test, cria_error *err)
{
    const char *name = bench_test_name(test->prompt, test->generated, test->depth);
    trace->now = 0;
    cria_buffer event = {0};
    cria_buffer_printf(&event,
                       ",\n{\"name\":\"thread_name\",\"ph\":\"M\",\"pid\":1,\"tid\":%d,"
                       "\"args\":{\"name\":\"%s %s -t %d\"}}",
                       ++trace->tracks, test->context->model->architecture, name,
                       test->context->backend->threads);
    return add(trace, &event, err);
}

/* Leaves the arguments open. */
static void begin_slice(cria_buffer *out, const bench_trace *trace, const char *name, double start,
                        double seconds)
{
    cria_buffer_printf(out,
                       ",\n{\"name\":\"%s\",\"ph\":\"X\",\"pid\":1,\"tid\":%d,\"ts\":%.3f,"
                       "\"dur\":%.3f,\"args\":{",
                       name, trace->tracks, start, 1e6 * seconds);
}

cria_status bench_trace_batch(bench_trace *trace, const cria_context *context, int tokens,
                              double seconds, cria_error *err)
{
    const cria_plan *plan = &context->model->plan;
    cria_buffer events = {0};
    begin_slice(&events, trace, "batch", trace->now, seconds);
    cria_buffer_printf(&events, "\"tokens\":%d}}", tokens);
    double at = trace->now;
    for (int i = 0; i < plan->n_ops; i++) {
        const cria_op_profile op = context->backend->profile[i];
        context->backend->profile[i] = (cria_op_profile){0};
        /* Whole nanoseconds, so that rounding never makes neighbours overlap. */
        const double duration = floor(1e9 * op.seconds) / 1e9;
        if (duration <= 0) continue;
        char name[BENCH_NAME_SIZE];
        bench_name_op(name, &plan->ops[i]);
        begin_slice(&events, trace, name, at, duration);
        cria_buffer_printf(&events, "\"op\":%d,\"layer\":%d,\"bytes\":%llu,\"multiplies\":%llu}}",
                           i, plan->ops[i].layer, (unsigned long long)op.bytes,
                           (unsigned long long)op.multiplies);
        at += 1e6 * duration;
    }
    trace->now += ceil(1e6 * seconds);
    return add(trace, &events, err);
}

cria_status bench_trace_commit(bench_trace *trace, cria_error *err)
{
    CRIA_TRY(cria_writer_add(trace->file, "]\n", 2, err));
    return cria_writer_commit(trace->file, err);
}
