/* Arranges a conversation in turns that a template takes. Only a result moves, to its call, so what
 * was already computed stays valid as the conversation grows. */
#include "chat/template/template.h"

typedef struct repairer {
    cria_rendering *r;
    const cria_abilities *can;
    cria_message *out;
    size_t count, capacity;
    bool started;      /* Something other than instructions has come. */
    bool is_converted; /* The last is instructions or a result as a user's turn; text joins it. */
    bool needs_user;   /* Before the first reply. */
} repairer;

static cria_role last_role(const repairer *job)
{
    return job->count ? job->out[job->count - 1].role : CRIA_ROLES;
}

static void push(repairer *job, cria_message m)
{
    job->started |= m.role > CRIA_DEVELOPER;
    job->needs_user &= m.role != CRIA_USER;
    job->is_converted = false;
    if (cria_grow(&job->out, &job->capacity, job->count + 1, sizeof m)) job->out[job->count++] = m;
    else job->r->c->failed = true;
}

static void join_last(repairer *job, cria_content more)
{
    cria_content_join(&job->out[job->count - 1].content, "\n\n", more);
}

static void add_user(repairer *job, cria_message m)
{
    const cria_role last = last_role(job);
    if (last == CRIA_TOOL && !job->can->user_after_result)
        push(job, (cria_message){.role = CRIA_ASSISTANT});
    if (last != CRIA_USER || (!job->is_converted && job->can->consecutive_users)) push(job, m);
    else join_last(job, m.content);
    job->is_converted = false;
}

static void add_as_user(repairer *job, cria_content content)
{
    add_user(job, (cria_message){.role = CRIA_USER, .content = content});
    job->is_converted = true;
}

static void add_instructions(repairer *job, cria_message m)
{
    const cria_instruction_place place = job->started ? CRIA_LATE
                                         : job->count ? CRIA_AFTER_FIRST
                                                      : CRIA_FIRST;
    if (!job->can->instructions[m.role][place]) m.role = CRIA_SYSTEM;
    const bool interrupts = last_role(job) == CRIA_TOOL && !job->can->user_after_result;
    if (job->can->instructions[m.role][place] && !interrupts) push(job, m);
    /* A user's turn after a result would make templates drop the reasoning before it. */
    else if (job->count && last_role(job) != CRIA_ASSISTANT) join_last(job, m.content);
    else add_as_user(job, m.content);
}

static void add_result(repairer *job, cria_message m)
{
    if (job->can->calls && (m.is_paired || (job->can->lone_results && !job->needs_user))) {
        push(job, m);
        return;
    }
    cria_result_as_text(job->r, &m);
    add_as_user(job, m.content);
}

static void add_reply(repairer *job, cria_message m)
{
    if (job->needs_user || (last_role(job) == CRIA_ASSISTANT && !job->can->consecutive_replies))
        push(job, (cria_message){.role = CRIA_USER});
    push(job, m);
}

/* `is_old`: the turn that it is in has ended. */
static void add_calls(repairer *job, cria_message m, bool is_old)
{
    const cria_abilities *can = job->can;
    if (!can->calls) {
        cria_calls_as_text(job->r, &m);
    } else if (cria_content_is_empty(m.content) || can->needs_inserts) {
        /* There is nothing to arrange. */
    } else if (!(is_old ? can->text_before_old_call : can->text_before_call)) {
        add_reply(job, (cria_message){CRIA_ASSISTANT, m.name, m.content, m.reasoning});
        m.content = m.reasoning = (cria_content){0};
    } else if (!can->text_with_reasoning && m.reasoning.first) {
        cria_content_join(&m.reasoning, "\n\n", m.content);
        m.content = (cria_content){0};
    }
    add_reply(job, m);
}

static cria_message result_of(cria_conversation *c, const cria_tool_call *call)
{
    if (call->result) return *call->result;
    cria_message none = {CRIA_TOOL, call->name, .call_id = call->id, .is_paired = true};
    cria_content_add(c, &none.content, "", cria_text_of("(no result)"));
    return none;
}

static bool is_answered(const cria_message *m)
{
    for (size_t i = 0; i < m->n_calls; i++)
        if (m->calls[i].result) return true;
    return false;
}

/* A model knows a result by its place, so once one is shown, each call needs one. */
static void add_round(repairer *job, cria_message m, bool shows_results, bool is_old)
{
    const cria_tool_call *end = m.calls + m.n_calls;
    if (job->can->calls && !job->can->parallel_calls && m.n_calls > 1) {
        m.n_calls = 1;
        shows_results = true;
    }
    for (; m.calls < end; m = (cria_message){CRIA_ASSISTANT, .calls = m.calls + m.n_calls, 1}) {
        add_calls(job, m, is_old);
        for (size_t i = 0; shows_results && i < m.n_calls; i++)
            add_result(job, result_of(job->r->c, &m.calls[i]));
    }
}

/* Takes the reply at *at, with those after it that are one turn with it. */
static cria_message take_reply(const repairer *job, const cria_message **at,
                               const cria_message *end)
{
    cria_message m = *(*at)++;
    for (bool waits = is_answered(&m); *at < end && (*at)->role == CRIA_ASSISTANT; ++*at) {
        if (!waits && (m.n_calls || job->can->consecutive_replies)) break;
        cria_content_join(&m.content, "\n\n", (*at)->content);
        cria_content_join(&m.reasoning, "\n\n", (*at)->reasoning);
        m.n_calls += (*at)->n_calls;
        waits |= is_answered(*at);
    }
    return m;
}

static cria_message with_speaker(const repairer *job, cria_message m)
{
    if (!m.name.size || (job->can->speakers && m.role == CRIA_USER)) return m;
    cria_content content = {0};
    cria_content_add(job->r->c, &content, "", m.name);
    cria_content_join(&content, ": ", m.content);
    m.content = content;
    m.name = (cria_text){0};
    return m;
}

static void add_messages(repairer *job, const cria_message *at, const cria_message *end)
{
    const cria_conversation *c = job->r->c;
    const cria_message *current = end; /* The first of the turn that is under way. */
    while (current > at && current[-1].role != CRIA_USER &&
           (current[-1].role != CRIA_ASSISTANT || current[-1].n_calls))
        current--;
    while (at < end && !c->failed) {
        if (at->role == CRIA_ASSISTANT) {
            const cria_message m = take_reply(job, &at, end);
            const bool goes_on = (at < end && at->role == CRIA_TOOL) ||
                                 (!job->can->unanswered_calls && (at < end || c->opens_reply));
            if (m.n_calls) add_round(job, m, is_answered(&m) || goes_on, at < current);
            else add_reply(job, m);
            continue;
        }
        if (at->role == CRIA_USER) add_user(job, with_speaker(job, *at));
        else if (at->role != CRIA_TOOL) add_instructions(job, with_speaker(job, *at));
        else if (!at->is_paired) add_result(job, *at);
        at++;
    }
}

void cria_repair_messages(cria_rendering *r, cria_content tool_text)
{
    const cria_message *begin = r->c->messages, *end = begin + r->c->count, *rest = begin;
    bool has_user = false;
    for (const cria_message *m = begin; m < end; m++) has_user |= m->role == CRIA_USER;
    repairer job = {.r = r, .can = &r->variant->can};
    job.needs_user = has_user ? !job.can->reply_first : !job.can->without_user || begin == end;

    while (rest < end && rest->role <= CRIA_DEVELOPER) rest++;
    add_messages(&job, begin, rest);
    if (tool_text.first && job.count) join_last(&job, tool_text);
    else if (tool_text.first)
        add_instructions(&job, (cria_message){CRIA_SYSTEM, .content = tool_text});
    add_messages(&job, rest, end);
    const bool is_closed = last_role(&job) == CRIA_ASSISTANT && !job.can->opens_after_reply;
    if (job.needs_user || (is_closed && r->c->opens_reply))
        push(&job, (cria_message){.role = CRIA_USER});
    cria_messages_set(r, job.out, job.count);
    cria_free(job.out);
}
