/* Rows of state: how a graph's new ones reach their page, and the pages' reach a graph. */
#include <string.h>

#include "backend/openvino/translate.h"
#include "backend/pages.h"

/* A product with ones and zeros moves rows on any device, which a scatter does only slowly. */
static void give_places(ov_port *port, const ov_step *step)
{
    float *places = memset(port->data, 0, cria_ir_size(IR_F32, port->sizes));
    for (int i = 0; i < step->count; i++)
        places[(step->position % step->ov->tile + i) * step->rows + i] = 1;
}

ir_node cria_ov_to_tile(ov_translation *t, ir_node rows)
{
    const ov_port places = {give_places, IR_F32, IR_LIST(t->ov->tile, OV_ROWS)};
    return ir_matmul(cria_ov_input(t, places), rows, false);
}

static size_t row_size(const ov_port *port, const ov_step *step)
{
    return step->ov->places[port->subject].size / CRIA_PAGE_TOKENS;
}

/* NULL behind the horizon. */
static ov_block *page_at(const ov_port *port, const ov_step *step, int position)
{
    const cria_block *pages = step->span->pages[step->ov->places[port->subject].kind];
    const cria_block page = pages[position / CRIA_PAGE_TOKENS];
    return page ? &step->ov->blocks[page] : NULL;
}

static uint8_t *row_at(const ov_port *port, const ov_step *step, int position)
{
    return page_at(port, step, position)->data + step->ov->places[port->subject].offset +
           (size_t)(position % CRIA_PAGE_TOKENS) * row_size(port, step);
}

static uint64_t *stamp_at(const ov_port *port, const ov_step *step, int position)
{
    ov_block *page = page_at(port, step, position);
    return page ? &page->stamps[position % CRIA_PAGE_TOKENS / step->ov->tile] : NULL;
}

static void take_rows(ov_port *port, const ov_step *step)
{
    step->ov->places[port->subject].type->encode(port->data, row_at(port, step, step->position),
                                                 (size_t)step->count * (size_t)port->sizes.at[1]);
    *stamp_at(port, step, step->position) = ++step->ov->stamp;
}

static void give_rows_before(ov_port *port, const ov_step *step, int end)
{
    const size_t size = (size_t)(end - ov_tile_start(step)) * row_size(port, step);
    memcpy(port->data, row_at(port, step, ov_tile_start(step)), size);
    memset((char *)port->data + size, 0, step->ov->tile * row_size(port, step) - size);
}

static void give_tile_so_far(ov_port *port, const ov_step *step)
{
    give_rows_before(port, step, step->position);
}

static void give_tile(ov_port *port, const ov_step *step)
{
    give_rows_before(port, step, step->position + step->count);
}

/* Copies only the tiles that are not there yet, which in a reply is seldom any. */
static void give_past(ov_port *port, const ov_step *step)
{
    const int parts = (int)port->sizes.at[1], past = (int)port->sizes.at[2];
    const size_t size = row_size(port, step) / (size_t)parts;
    for (int first = ov_tile_start(step) - past; first < ov_tile_start(step);
         first += step->ov->tile) {
        const int slot = (first + past) % past;
        const uint64_t *stamp = first < 0 ? NULL : stamp_at(port, step, first);
        if (port->stamps[slot / step->ov->tile] == (stamp ? *stamp : 0)) continue;
        port->stamps[slot / step->ov->tile] = stamp ? *stamp : 0;
        const uint8_t *rows = stamp ? row_at(port, step, first) : NULL;
        for (size_t i = 0; i < (size_t)step->ov->tile * parts; i++) {
            void *to = (uint8_t *)port->data + (i % parts * past + slot + i / parts) * size;
            if (rows) memcpy(to, rows + i * size, size);
            else memset(to, 0, size);
        }
    }
}

static ir_type type_of(const ov_translation *t, cria_state state)
{
    return t->ov->places[state].type->type == CRIA_F16 ? IR_F16 : IR_F32;
}

static ir_node read_rows(ov_translation *t, ov_port port)
{
    port.type = type_of(t, port.subject);
    return cria_ir_convert(cria_ov_input(t, port), IR_F32);
}

ir_node cria_ov_past_rows(ov_translation *t, cria_state state, int window)
{
    const cria_state_info *info = &t->ov->plan->states[state];
    return read_rows(t, (ov_port){give_past, .shape = IR_LIST(1, info->parts, OV_PAST, info->width),
                                  .subject = state, .window = window});
}

ir_node cria_ov_tile_rows(ov_translation *t, cria_state state)
{
    if (t->tiles[state].ir) return t->tiles[state];
    const cria_state_info *info = &t->ov->plan->states[state];
    const ir_node stored = t->stored[state];
    ir_node tile = read_rows(t, (ov_port){stored.ir ? give_tile_so_far : give_tile,
                                          .shape = IR_LIST(t->ov->tile, info->parts * info->width),
                                          .subject = state});
    if (stored.ir) tile = ir_add(tile, cria_ov_to_tile(t, stored));
    tile = ir_reshape(tile, IR_LIST(1, t->ov->tile, info->parts, info->width));
    return t->tiles[state] = ir_transpose(tile, IR_LIST(0, 2, 1, 3));
}

/* A plug-in that computes in f32 drops conversions to f16. Adding a number 2¹³ times as large and
 * taking it away again rounds all the same, and with 0.75 it rounds to a denormal. */
static ir_node round_to_f16(const ov_translation *t, ir_node x)
{
    if (cria_ov_computes_in_f16(t->target))
        return cria_ir_convert(cria_ir_convert(x, IR_F16), IR_F32);
    x = ir_clamp(x, 65504);
    const ir_node large = ir_at_least(ir_scale(ir_unary("Abs", x), 0x1p13f), 0.75f);
    return ir_subtract(ir_add(x, large), large);
}

/* The step's own tokens must meet the rows as later ones will. */
static void store(ov_translation *t, const cria_op *op)
{
    ir_node x = cria_ov_value(t, op->in[0]);
    if (type_of(t, op->state) == IR_F16) x = round_to_f16(t, x);
    t->stored[op->state] = x;
    cria_ov_output(t,
                   (ov_port){take_rows, IR_F32, IR_LIST(OV_ROWS, ov_width(t->ov, op->in[0])),
                             .subject = op->state},
                   x);
}

static const char *refuse(const cria_plan *plan, const cria_op *op,
                          const cria_backend_options *options)
{
    const cria_state_info *info = &plan->states[op->state];
    const cria_type type = cria_rows_type(options, info)->type;
    if (info->stride > 1) return "compressed attention";
    return type == CRIA_F16 || type == CRIA_F32 ? NULL : "a cache that is neither f16 nor f32";
}

const cria_ov_op cria_ov_store = {store, refuse};
