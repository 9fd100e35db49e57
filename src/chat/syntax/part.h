/* What a reply is made of. */
#pragma once

typedef enum cria_reply_part {
    CRIA_REPLY_REASONING,
    CRIA_REPLY_CONTENT,
    /* A call is withheld until it is known to be whole; then these three come in a row. */
    CRIA_REPLY_CALL,      /* The text is the tool's name. */
    CRIA_REPLY_ARGUMENTS, /* The text is a JSON object. */
    CRIA_REPLY_CALL_END,  /* No text. */
} cria_reply_part;
