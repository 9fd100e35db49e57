/* Every limit on input. A refusal names the value and the limit. */
#pragma once

enum {
    CRIA_MAX_PARTS = 4096, /* Files of a split model. */
    CRIA_MAX_TENSORS = 1 << 20,
    CRIA_MAX_KEYS = 1 << 16, /* Metadata entries. */
    CRIA_MAX_METADATA_BYTES = 1 << 30,
    CRIA_MAX_SAFETENSORS_HEADER = 100 * 1000 * 1000, /* Bytes; the format's own limit. */
    CRIA_MAX_VOCABULARY = 1 << 22,
    CRIA_MAX_MERGES = 1 << 24,
    CRIA_MAX_TEXT_BYTES = 1 << 30, /* Tokenized at once. */
    CRIA_MAX_SURPLUS = 256 << 10,  /* Bytes past the context that are tokenized to be counted. */
    CRIA_MAX_LAYERS = 4096,
    CRIA_MAX_WIDTH = 1 << 20, /* Of the residual stream, or a feed-forward layer. */
    CRIA_MAX_ROW = 1 << 24,   /* Values per token, anywhere in a plan. */
    CRIA_MAX_STRIDE = 128,    /* Tokens that share one row of state. */
    CRIA_MAX_HEADS = 4096,
    CRIA_MAX_HEAD_SIZE = 16384,
    CRIA_MAX_DELTA_SIZE = 512, /* Of a delta net's keys, and of its values. */
    CRIA_MAX_TAPS = 16,        /* Of a convolution. */
    CRIA_MAX_NGRAM = 16,       /* Tokens in a hash, and a convolution's dilation. */
    CRIA_MAX_EXPERTS = 16384,
    CRIA_MAX_CONTEXT = 1 << 26,
    CRIA_MAX_BATCH = 1 << 16, /* Tokens in one forward pass. */
    CRIA_MAX_THREADS = 1024,
    CRIA_MAX_RANKS = 64,
    CRIA_MAX_TEMPLATE_BYTES = 4 << 20,
    CRIA_MAX_TEMPLATE_DEPTH = 256,
    CRIA_MAX_TEMPLATE_STEPS = 100 * 1000 * 1000,
    CRIA_MAX_TEMPLATE_MEMORY = 1 << 30, /* Bytes, for one rendering. */
    CRIA_MAX_JSON_DEPTH = 512,
    CRIA_MAX_GRAMMAR_BYTES = 16 << 20,
    CRIA_MAX_GRAMMAR_NODES = 1 << 23,
    CRIA_MAX_GRAMMAR_DEPTH = 256,    /* Of parentheses. */
    CRIA_MAX_GRAMMAR_WORK = 1 << 20, /* Steps of the matcher, for one token. */
    CRIA_MAX_SCHEMA_STEPS = 1 << 24,
    CRIA_MAX_SCHEMA_TERMS = 32, /* Schemas that apply to one value at once. */
    CRIA_MAX_MESSAGES = 1 << 16,
    CRIA_MAX_STOPS = 1024,
    CRIA_MAX_STOP_BYTES = 4096,
    CRIA_MAX_LOGPROBS = 1024,          /* Alternatives reported for one token. */
    CRIA_MAX_LISTING_BYTES = 64 << 20, /* The hub's list of a repository's files. */
    CRIA_MAX_LISTING_PAGES = 1000,
    CRIA_MAX_REDIRECTS = 10,

    /* The server. */
    CRIA_MAX_HEADER_BYTES = 256 << 10,
    CRIA_MAX_BODY_BYTES = 256 << 20,
    CRIA_MAX_BODY_VALUES = 1 << 22, /* In JSON; each may take a hundred times its bytes. */
    CRIA_MAX_CONNECTIONS = 4096,
    CRIA_MAX_QUEUE = 1024,        /* HTTP requests for the model, running or waiting. */
    CRIA_MAX_CHOICES = 2048,      /* Replies or embeddings in one request. */
    CRIA_MAX_CHOICES_EACH = 128,  /* Replies to one prompt. */
    CRIA_MAX_IDLE_SECONDS = 30,   /* Of silence before a request's headers are whole. */
    CRIA_MAX_STALL_SECONDS = 300, /* Of silence within a body or an answer. */
};
