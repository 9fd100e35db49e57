/* What a reply is made of. */
#pragma once

typedef enum cria_reply_part {
    CRIA_REPLY_REASONING,
    CRIA_REPLY_CONTENT,
    CRIA_REPLY_CALL
} cria_reply_part;
