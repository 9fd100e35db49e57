#include "engine/request/shared.h"

#include "base/os/system.h"
#include "base/varargs.h"

void cria_engine_log(const cria_config *config, cria_log_level level, const char *format, ...)
{
    if (!config->log) return;
    char line[640];
    CRIA_FORMAT(line, format);
    config->log(config->log_context, level, line);
}

cria_status cria_check_process(const cria_config *config, cria_error *err)
{
    if (config->process == cria_process_id()) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "the engine was opened before a fork, and its threads stayed in the parent; "
                     "open an engine in the child");
}

void cria_queue_signal(cria_queue *queue, bool *flag)
{
    cria_mutex_lock(&queue->lock);
    *flag = true;
    cria_condition_signal(&queue->wake);
    cria_mutex_unlock(&queue->lock);
}
