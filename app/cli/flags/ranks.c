#include "cli/flags/ranks.h"

#include <stdlib.h>
#include <string.h>

#include "base/cpu.h"
#include "base/file.h"
#include "cli/flags/locate.h"
#include "cli/flags/machine.h"
#include "cli/terminal/show.h"
#include "place/decide/gpus.h"
#include "place/ranks/ranks.h"

static int count_in(const char *variable, int fallback)
{
    const char *text = getenv(variable);
    const long count = text ? strtol(text, NULL, 10) : fallback;
    return count >= 0 && count <= INT32_MAX ? (int)count : fallback;
}

static void say(const char *line)
{
    cli_say("%s", line);
}

/* By default mpirun binds a rank to one core or socket, which suits programs without threads. */
static bool user_chose_cores(void)
{
    const char *binding = getenv("OMPI_MCA_hwloc_base_binding_policy");
    const char *mapping = getenv("OMPI_MCA_rmaps_base_mapping_policy");
    return (binding && strcmp(binding, "none") != 0) || (mapping && strcasestr(mapping, "pe=")) ||
           getenv("OMPI_MCA_orte_rankfile") || getenv("OMPI_MCA_hwloc_base_cpu_set") ||
           getenv("OMPI_MCA_hwloc_base_cpu_list");
}

static bool lists_models(const cli_args *args)
{
    const char *first = cli_text_at(args, "-m", 0);
    return cli_text_at(args, "-m", 1) ||
           (first && strchr(first, ',') && !cria_path_inspect(first).exists);
}

/* Flags are parsed only once the leader has parsed its own, so that it alone reports bad usage. */
static cria_status set_up(void *context, cria_follower *follower, cria_error *err)
{
    char **argv = context;
    if (!argv[1]) return CRIA_OK;
    cli_args args = {.command = argv[1], .quiet = true};
    cli_parse(&args, argv + 2);
    cria_engine_options own = cli_read_options(&args);
    /* bench takes lists, and the leader says which item is being timed. */
    const bool lists = strcmp(args.command, "bench") == 0;
    if (lists) {
        own.place.backend.threads = follower->options.backend.threads;
        own.place.backend.isa = follower->options.backend.isa;
    }
    follower->options = own.place;
    follower->heads = own.draft_model;
    follower->memory = own.memory;
    const char *model = cli_text(&args, "-m"), *repo = cli_text(&args, "-hf"), *path;
    if ((!model && !repo) || (lists && lists_models(&args))) return CRIA_OK;
    CRIA_TRY(cli_locate_model(&path, model, repo, err));
    cria_buffer_truncate(&follower->path, 0);
    cria_buffer_add_string(&follower->path, path);
    return follower->path.failed ? cria_fail_memory(err) : CRIA_OK;
}

cria_status cli_ranks_start(char **argv, cria_error *err)
{
    if (!getenv("OMPI_COMM_WORLD_SIZE") && count_in("PMI_SIZE", 1) > 1)
        return cria_fail(err, CRIA_BAD_INPUT, "this is not Open MPI's launcher; use its mpirun");
    const int ranks = count_in("OMPI_COMM_WORLD_SIZE", 0);
    const int local = count_in("OMPI_COMM_WORLD_LOCAL_SIZE", 1), neighbours = CRIA_MAX(local, 1);
    if (ranks > 0 && !user_chose_cores())
        cria_cpu_take_share(count_in("OMPI_COMM_WORLD_LOCAL_RANK", 0) % neighbours, neighbours);
    if (ranks < 2) {
        /* NCCL and RCCL listen on the network, even within one process, unless told this. */
        (void)setenv("NCCL_SOCKET_IFNAME", "lo", 0);
        return CRIA_OK;
    }

    int rank = 0;
    CRIA_TRY(cria_ranks_join(&(cria_ranks_options){neighbours, say}, &rank, err));
    if (rank == 0) {
        atexit(cria_ranks_leave);
        return CRIA_OK;
    }
    cria_ranks_follow(set_up, argv);
    exit(0);
}

static void read_shares(double *shares, const char *text)
{
    const int count = cria_shares_parse(text, shares, CRIA_MAX_RANKS);
    bool positive = count > 0;
    for (int i = 0; i < CRIA_MIN(count, CRIA_MAX_RANKS); i++) positive &= shares[i] > 0;
    if (!positive)
        cli_usage_error("-ts takes a positive number for each rank, as in 3,1; not \"%s\"", text);
    if (count != cria_ranks_count())
        cli_usage_error("-ts has %d numbers, but there are %d ranks; give one for each", count,
                        cria_ranks_count());
}

void cli_ranks_configure(const cli_args *args)
{
    const char *mode = cli_text(args, "-sm"), *shares = cli_text(args, "-ts");
    if (cria_ranks_count() == 1) return;
    if (!cli_find_option(args->command, "-sm") || cli_list_has("imatrix inspect", args->command))
        cli_usage_error("`%s` runs on one machine; start it without mpirun", args->command);
    cria_ranks_split split = {CRIA_SPLIT_LAYERS};
    if (mode && (strcmp(mode, "tensor") == 0 || strcmp(mode, "row") == 0))
        split.mode = CRIA_SPLIT_TENSORS;
    else if (mode && strcmp(mode, "none") == 0)
        cli_usage_error("under mpirun, -sm takes layer or tensor");
    if (shares) read_shares(split.shares, shares);
    cria_ranks_configure(&split, cli_read_options(args).memory);
}
