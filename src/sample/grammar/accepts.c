/* Holds a text that is already written to a grammar. */
#include "sample/grammar/states.h"

cria_status cria_grammar_accepts(cria_text gbnf, cria_text text, bool *accepted)
{
    cria_grammar grammar = {0};
    cria_states states = {&grammar, 1};
    const cria_grammar_source source = {gbnf, .own = true};
    int32_t root;
    *accepted = false;
    cria_status status = cria_grammar_parse(&grammar, &source, &root, NULL);
    if (status == CRIA_OK) status = cria_grammar_finish(&grammar, root, NULL);
    if (status == CRIA_OK) {
        cria_grammar_state state = cria_states_start(&states);
        for (size_t i = 0; i < text.size && states.status == CRIA_OK; i++) {
            cria_states_next_token(&states);
            cria_states_collect(&states, &state);
            state = cria_states_step(&states, state, (uint8_t)text.data[i]);
        }
        status = states.status;
        *accepted = status == CRIA_OK && cria_states_may_end(&states, state);
    }
    cria_states_free(&states);
    cria_grammar_free(&grammar);
    return status;
}
