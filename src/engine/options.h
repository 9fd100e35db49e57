/* An engine's options, and the one table that describes them. The library fills them in from JSON,
 * and the program from flags. docs/users/library.md says what each means. */
#pragma once

#include "base/json.h"
#include "place/decide/options.h"

/* Strings and JSON values are borrowed. */
typedef struct cria_engine_options {
    cria_place_options place;
    uint64_t memory; /* 0: what is free. */
    const char *spec_type, *draft_model;
    int draft_max, draft_min;
    double draft_p_min;
    const char *cache_dir;
    uint64_t cache_dir_size;
    json_t *chat_template, *defaults;
} cria_engine_options;

typedef enum cria_option_kind {
    CRIA_OPTION_WHOLE,    /* int */
    CRIA_OPTION_NUMBER,   /* double */
    CRIA_OPTION_BYTES,    /* uint64_t */
    CRIA_OPTION_NEGATED,  /* bool, which holds the opposite of what is given */
    CRIA_OPTION_EITHER,   /* bool, given as one of two words */
    CRIA_OPTION_SPLIT,    /* cria_offload, given as a word of -sm */
    CRIA_OPTION_STRING,   /* const char * */
    CRIA_OPTION_FOLDER,   /* const char *, not empty */
    CRIA_OPTION_TYPE,     /* const cria_type_info * */
    CRIA_OPTION_TEMPLATE, /* json_t *, a string */
    CRIA_OPTION_FIELDS,   /* json_t *, an object */
} cria_option_kind;

typedef struct cria_option {
    const char *key, *flag; /* No flag: the program works the value out. */
    cria_option_kind kind;
    size_t offset;        /* In cria_engine_options. */
    double range[2];      /* The least and the most. */
    double flag_range[2]; /* Where the flag's is narrower. */
    size_t given;         /* If not 0, the offset of a bool that says it was set. */
    const char *words[2]; /* For false and for true. */
} cria_option;

extern const cria_option cria_option_table[]; /* Ends with a NULL key. */
extern const cria_engine_options cria_default_options;

/* A value, in whichever forms it has. The others are NaN or NULL. */
typedef struct cria_option_value {
    double number;
    const char *string;
    json_t *json;
    bool from_flag;
} cria_option_value;

/* Checks a value and stores it. A refusal names the key, or the flag. */
cria_status cria_option_set(cria_engine_options *options, const cria_option *option,
                            cria_option_value value, cria_error *err);
cria_status cria_options_read(cria_engine_options *out, json_t *object, cria_error *err);

/* engine.c: cria_engine_open, for options that are already read. The strings of `place` must
 * outlive the engine. With `place.trial`, the engine only decides where its models would go, and
 * serves only the function below. */
cria_status cria_engine_open_with(cria_engine **out, const cria_model *model,
                                  const cria_engine_options *options, cria_logger *log,
                                  void *log_context, cria_error *err);
const struct cria_context *cria_engine_context(const cria_engine *engine, bool draft);
