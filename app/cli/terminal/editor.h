/* Reads messages from the terminal, with line editing, history and several lines per message. */
#pragma once

#include "base/buffer.h"

typedef struct cli_editor cli_editor;

/* Messages are also recalled from and saved to `history_file`, unless that is NULL. It must outlive
 * the editor. Returns NULL if memory ran out. */
cli_editor *cli_editor_open(const char *history_file);
void cli_editor_close(cli_editor *editor);

/* Replaces `message` with the next one; Ctrl-C starts it afresh. Returns false at the end of input.
 * That needs cria_stop_catch(CRIA_STOP_CHAT). */
bool cli_editor_read(cli_editor *editor, cria_buffer *message);
