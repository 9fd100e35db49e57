/* Runs an engine on the stand-in's clock: some prompts at once, and then their replies. It prints
 * their tokens per second as JSON, and on stderr where the time went. bench/simulate.py drives it.
 */
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "bound.h"
#include "clock/clock.h"
#include "model/model.h"

static const char usage[] =
    "usage: bench_simulation MODEL 4090|xtx|h100 [NAME=VALUE]...\n"
    "  cards=N      how many to use; 0 leaves the CPU alone\n"
    "  memory=GIB   of each card, in place of its own\n"
    "  link=GB      a second, between each card and the host\n"
    "  routing=even|skewed\n"
    "  prompt=N requests=N reply=N   tokens in each prompt, prompts, and tokens in each reply\n"
    "  earlier=N    tokens of another prompt, which is read first and not timed\n"
    "  without=pinning|collectives|sharing\n"
    "  options=JSON the engine's\n"
    "  trace=NAME   writes NAME.prompt.json and NAME.reply.json, for ui.perfetto.dev\n";

static int n_settings;
static char **settings;

static const char *text_of(const char *name, const char *otherwise)
{
    for (int i = 0; i < n_settings; i++)
        if (!strncmp(settings[i], name, strlen(name)) && settings[i][strlen(name)] == '=')
            return settings[i] + strlen(name) + 1;
    return otherwise;
}

static int number_of(const char *name, int otherwise)
{
    const char *text = text_of(name, NULL);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

static void check(cria_status status, const char *message)
{
    if (status == CRIA_OK) return;
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static void log_line(void *context, cria_log_level level, const char *line)
{
    (void)context, (void)level;
    fprintf(stderr, "%s\n", line);
}

/* Prompts differ from their first token on. */
static cria_request *start(cria_engine *engine, int number, int prompt, int reply)
{
    char *body = zeroed(100 + 8 * (size_t)prompt), *end = body;
    end += sprintf(end, "{\"max_tokens\":%d,\"temperature\":0,\"prompt\":[%d", reply, 300 + number);
    for (int i = 1; i < prompt; i++) end += sprintf(end, ",%d", 300 + i % 200);
    end += sprintf(end, "]}");
    cria_request *request;
    cria_error err;
    check(cria_request_open(&request, engine, body, (size_t)(end - body), &err), err.message);
    check(cria_request_start(request, &err), err.message);
    free(body);
    return request;
}

typedef struct prompts {
    int first, count, tokens;
} prompts;

/* Returns the seconds until the last has ended. Only a phase with a name is shown. */
static double run(cria_engine *engine, const char *phase, prompts p, int reply)
{
    const int count = p.count;
    char path[4096];
    snprintf(path, sizeof path, "%s.%s.json", text_of("trace", ""), phase ? phase : "");
    FILE *trace = phase && text_of("trace", NULL) ? fopen(path, "w") : NULL;
    cria_request **requests = zeroed((size_t)count * sizeof *requests);
    const double began = now();
    begin_timeline(trace);
    for (int i = 0; i < count; i++) requests[i] = start(engine, p.first + i, p.tokens, reply);
    for (int i = 0; i < count; i++) {
        const cria_event *event;
        while ((event = cria_request_next(requests[i], -1))->kind != CRIA_EVENT_DONE) continue;
        check(event->status, event->text);
        if (event->generated_tokens != reply) check(CRIA_BAD_INPUT, "a reply ended early");
        cria_request_close(requests[i]);
    }
    if (phase) fprintf(stderr, "%s: %.4f s\n", phase, now() - began);
    if (phase) end_timeline(stderr);
    if (trace) fclose(trace);
    free(requests);
    return now() - began;
}

static void set_up(const char *name)
{
    check(choose_machine(name) ? CRIA_OK : CRIA_BAD_INPUT, usage);
    for (int i = 0; i < n_settings; i++) {
        char key[32];
        snprintf(key, sizeof key, " %.*s=", (int)strcspn(settings[i], "="), settings[i]);
        check(strstr(usage, key) && strchr(settings[i], '=') ? CRIA_OK : CRIA_BAD_INPUT, usage);
    }
    machine.cards = CRIA_MIN(number_of("cards", machine.cards), MOST_CARDS);
    if (number_of("memory", 0)) machine.card.memory = number_of("memory", 0) * GIB;
    if (number_of("link", 0)) machine.card.link = number_of("link", 0) * 1e9;
    machine.without = text_of("without", NULL);
    skewed_routing = strcmp(text_of("routing", "even"), "skewed") == 0;
}

int main(int argc, char **argv)
{
    check(argc >= 3 ? CRIA_OK : CRIA_BAD_INPUT, usage);
    settings = argv + 3;
    n_settings = argc - 3;
    set_up(argv[2]);
    const int prompt = number_of("prompt", 512), count = number_of("requests", 1),
              reply = number_of("reply", 0);

    cria_model *model;
    cria_engine *engine;
    cria_error err;
    check(cria_model_open(&model, argv[1], &err), err.message);
    loading = true;
    check(cria_engine_open(&engine, model, text_of("options", "{\"spec_type\":\"none\"}"), log_line,
                           NULL, &err),
          err.message);
    loading = false;
    if (machine.cards && used_on(0) < GIB)
        check(CRIA_BAD_INPUT, "no card is in use; this build may lack their kernels");

    const prompts timed = {0, count, prompt}, earlier = {count, 1, number_of("earlier", 0)};
    if (earlier.tokens) run(engine, NULL, earlier, 1);
    const double reading = run(engine, "prompt", timed, 1);
    printf("{\"prompt\": %.2f", count * prompt / reading);
    static const char *const bounds[BOUND_KINDS] = {"bound", "full card", "waiting CPU"};
    for (bound_kind kind = 0; kind < BOUND_KINDS; kind++)
        printf(", \"%s\": %.2f", bounds[kind], prompt / prompt_bound(&model->plan, prompt, kind));
    /* The prompts are cached by now. The first replies capture graphs, and let policies settle. */
    if (reply) run(engine, NULL, timed, reply);
    if (reply) run(engine, NULL, timed, 1);
    if (reply) printf(", \"reply\": %.2f", count * reply / run(engine, "reply", timed, reply));
    printf("}\n");
    return 0;
}
