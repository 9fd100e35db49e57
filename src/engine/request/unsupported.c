/* Fields of other engines that would change a result, and that cria lacks. Clients send many of
 * them in every request, with the value that does nothing; any other is refused. */
#include "base/fields.h"
#include "engine/request/settings.h"

static const struct {
    const char *name;
    double least, most; /* The numbers that do nothing. So do false and whatever is empty. */
    const char *remedy;
} fields[] = {
    {"adaptive_target", -1, -1},
    {"allowed_token_ids", .remedy = "use `logit_bias` or `grammar`"},
    {"audio"},
    {"bad_words", .remedy = "use `logit_bias`"},
    {"best_of", 0, 1, "use `n` and `logprobs`"},
    {"chat_template", .remedy = "give it with --chat-template-file"},
    {"dry_multiplier"},
    {"dynatemp_range"},
    {"function_call", .remedy = "use `tool_choice`"},
    {"functions", .remedy = "use `tools`"},
    {"image_data"},
    {"include_stop_str_in_output"},
    {"instructions", .remedy = "send it as a message with the role \"system\""},
    {"length_penalty", 1, 1},
    {"logits_processors"},
    {"lora"},
    {"mcp_servers", .remedy = "declare their tools as functions"},
    {"min_keep", 0, 1},
    {"min_length"},
    {"min_new_tokens", .remedy = "use `ignore_eos` and `max_tokens`"},
    {"min_tokens", .remedy = "use `ignore_eos` and `max_tokens`"},
    {"mirostat"},
    {"mirostat_mode"},
    {"n_indent", .remedy = "use /infill or /completion"},
    {"no_repeat_ngram_size"},
    {"no_stop_trim"},
    {"post_sampling_probs"},
    {"prompt_logprobs"},
    {"stop_regex", .remedy = "use `stop`"},
    {"stop_token_ids", .remedy = "give those tokens' text in `stop`"},
    {"system", .remedy = "send it as a message with the role \"system\""},
    {"system_prompt", .remedy = "send it as a message with the role \"system\""},
    {"tfs_z", 1, 1},
    {"top_a"},
    {"top_n_sigma", -1, 0},
    {"truncate_prompt_tokens"},
    {"typ_p", 1, 1},
    {"typical_p", 1, 1},
    {"use_beam_search"},
    {"web_search_options"},
    {"xtc_probability"},
};

static bool does_nothing(const json_t *value, double least, double most)
{
    if (json_is_number(value))
        return json_number_value(value) >= least && json_number_value(value) <= most;
    return !json_is_true(value) && !json_string_length(value) && !json_array_size(value) &&
           !json_object_size(value);
}

cria_status cria_settings_refuse_unsupported(const json_t *body, cria_error *err)
{
    for (size_t i = 0; i < CRIA_COUNT(fields); i++)
        if (!does_nothing(cria_field(body, fields[i].name), fields[i].least, fields[i].most))
            return cria_fail(err, CRIA_BAD_INPUT, "`%s` is not supported; %s", fields[i].name,
                             fields[i].remedy ? fields[i].remedy : "leave it out");
    const json_t *media = cria_field(body, "modalities");
    for (size_t i = 0; i < json_array_size(media); i++)
        if (!cria_text_is(cria_json_text(json_array_get(media, i)), "text"))
            return cria_fail(err, CRIA_BAD_INPUT, "cria writes only text; leave out `modalities`");
    return CRIA_OK;
}
