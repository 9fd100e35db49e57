/* Speed against depth as SVG: a panel for each test, and in it a line for each model and setting.
 * A point's bar is one standard deviation either way. */
#include "cli/bench/bench.h"

#include <stdlib.h>
#include <string.h>

/* In pixels. */
enum { WIDTH = 720, LEFT = 70, RIGHT = 690, ABOVE = 40, TALL = 220, BELOW = 50, LEGEND_LINE = 18 };

typedef struct point {
    const char *test, *label;
    int panel, line; /* Both count from 0, in order of first appearance. */
    int depth;
    double speed, deviation;
} point;

typedef struct chart {
    point *points; /* By panel, then line, then depth. */
    size_t count;
    int panels, lines;
    cria_buffer svg;
} chart;

typedef struct axis {
    double step, end;
} axis;

static void add_point(chart *c, const bench_report *report, const json_t *record)
{
    point *p = &c->points[c->count];
    const char *program = json_string_value(json_object_get(record, "program"));
    p->label = bench_label(report, record);
    if (program) p->label = cli_format("%s: %s", program, p->label);
    p->test = bench_test_name(bench_field(record, "n_prompt"), bench_field(record, "n_gen"), 0);
    p->depth = bench_field(record, "n_depth");
    p->speed = json_number_value(json_object_get(record, "avg_ts"));
    p->deviation = json_number_value(json_object_get(record, "stddev_ts"));
    p->panel = c->panels;
    p->line = c->lines;
    for (const point *other = c->points; other < p; other++) {
        if (strcmp(other->test, p->test) == 0) p->panel = other->panel;
        if (strcmp(other->label, p->label) == 0) p->line = other->line;
    }
    c->panels += p->panel == c->panels;
    c->lines += p->line == c->lines;
    c->count++;
}

static int in_order(const void *a, const void *b)
{
    const point *p = a, *q = b;
    if (p->panel != q->panel) return p->panel - q->panel;
    return p->line != q->line ? p->line - q->line : p->depth - q->depth;
}

/* Okabe and Ito's colours, which colour-blind readers can tell apart. */
static const char *colour_of(int line)
{
    static const char *const colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                          "#e69f00", "#56b4e9", "#000000"};
    return colours[(size_t)line % CRIA_COUNT(colours)];
}

/* At most five round steps: powers of two for tokens, and otherwise 1, 2 or 5 times a power of ten.
 */
static axis axis_to(double most, bool tokens)
{
    const double least = fmax(most / 5, tokens ? 1 : 1e-6), ten = pow(10, floor(log10(least)));
    const double round = least <= 2 * ten ? 2 * ten : least <= 5 * ten ? 5 * ten : 10 * ten;
    const double step = tokens ? exp2(ceil(log2(least))) : round;
    return (axis){step, fmax(ceil(most / step), 1) * step};
}

static double x_of(axis depths, double depth)
{
    return LEFT + depth / depths.end * (RIGHT - LEFT);
}

static double y_of(axis speeds, double speed)
{
    return TALL - fmax(speed, 0) / speeds.end * TALL;
}

static void draw_axes(cria_buffer *svg, axis depths, axis speeds)
{
    for (int i = 0; i <= lround(speeds.end / speeds.step); i++) {
        const double y = y_of(speeds, i * speeds.step);
        cria_buffer_printf(svg,
                           "<path d=\"M%d %.1fH%d\" stroke=\"#ddd\"/>"
                           "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%g</text>\n",
                           LEFT, y, RIGHT, LEFT - 8, y + 4, i * speeds.step);
    }
    for (int i = 0; i <= lround(depths.end / depths.step); i++)
        cria_buffer_printf(svg, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%.0f</text>\n",
                           x_of(depths, i * depths.step), TALL + 18, i * depths.step);
    cria_buffer_printf(svg,
                       "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">depth in tokens</text>\n",
                       (LEFT + RIGHT) / 2, TALL + 36);
}

static void draw_line(cria_buffer *svg, const point *first, const point *end, axis depths,
                      axis speeds)
{
    const char *colour = colour_of(first->line);
    cria_buffer_printf(svg, "<g stroke=\"%s\" fill=\"%s\">\n<polyline fill=\"none\" points=\"",
                       colour, colour);
    for (const point *p = first; p < end; p++)
        cria_buffer_printf(svg, "%.1f,%.1f ", x_of(depths, p->depth), y_of(speeds, p->speed));
    cria_buffer_add_string(svg, "\" stroke-width=\"2\"/>\n");
    for (const point *p = first; p < end; p++) {
        const double x = x_of(depths, p->depth);
        cria_buffer_printf(svg,
                           "<path d=\"M%.1f %.1fV%.1f\"/><circle cx=\"%.1f\" cy=\"%.1f\" r=\"3\">"
                           "<title>%.2f ± %.2f</title></circle>\n",
                           x, y_of(speeds, p->speed - p->deviation),
                           y_of(speeds, p->speed + p->deviation), x, y_of(speeds, p->speed),
                           p->speed, p->deviation);
    }
    cria_buffer_add_string(svg, "</g>\n");
}

static void draw_panel(cria_buffer *svg, const point *first, const point *end)
{
    double deepest = 0, fastest = 0;
    for (const point *p = first; p < end; p++) {
        deepest = fmax(deepest, p->depth);
        fastest = fmax(fastest, p->speed + p->deviation);
    }
    const axis depths = axis_to(deepest, true), speeds = axis_to(fastest, false);
    cria_buffer_printf(svg,
                       "<g transform=\"translate(0 %d)\">\n"
                       "<text x=\"%d\" y=\"-14\" font-weight=\"bold\">%s, tokens/s</text>\n",
                       first->panel * (ABOVE + TALL + BELOW) + ABOVE, LEFT, first->test);
    draw_axes(svg, depths, speeds);
    for (const point *p = first, *next = first; p < end; p = next) {
        while (next < end && next->line == p->line) next++;
        draw_line(svg, p, next, depths, speeds);
    }
    cria_buffer_add_string(svg, "</g>\n");
}

static void draw_legend(chart *c, int top)
{
    for (int line = 0; line < c->lines; line++) {
        const point *p = c->points;
        while (p->line != line) p++;
        cria_buffer_printf(&c->svg, "<text x=\"%d\" y=\"%d\" fill=\"%s\">● ", LEFT,
                           top + (line + 1) * LEGEND_LINE, colour_of(line));
        for (const char *at = p->label; *at; at++)
            if (strchr("<>&", *at)) cria_buffer_printf(&c->svg, "&#%d;", *at);
            else cria_buffer_add_byte(&c->svg, *at);
        cria_buffer_add_string(&c->svg, "</text>\n");
    }
}

#define SVG_START "<svg xmlns=\"http://www.w3.org/2000/svg\" width="

static void draw(chart *c)
{
    const int legend = c->panels * (ABOVE + TALL + BELOW);
    const point *end = c->points + c->count;
    cria_buffer_printf(&c->svg,
                       SVG_START "\"%d\" height=\"%d\" "
                                 "font-family=\"sans-serif\" font-size=\"12\">\n"
                                 "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
                       WIDTH, legend + (c->lines + 1) * LEGEND_LINE);
    for (const point *p = c->points, *next = p; p < end; p = next) {
        while (next < end && next->panel == p->panel) next++;
        draw_panel(&c->svg, p, next);
    }
    draw_legend(c, legend);
    cria_buffer_add_string(&c->svg, "</svg>\n");
}

cria_status bench_plot_open(cria_writer **out, const char *path, cria_error *err)
{
    static const cria_file_kind kind = {"a plot from cria bench", SVG_START};
    return cria_writer_create(out, &(cria_destination){path, &kind}, err);
}

cria_status bench_plot(cria_writer *file, const bench_report *report, cria_error *err)
{
    const size_t count = json_array_size(report->records);
    chart c = {.points = cria_alloc(count, sizeof *c.points)};
    if (!c.points) return cria_fail_memory(err);
    for (size_t i = 0; i < count; i++) add_point(&c, report, json_array_get(report->records, i));
    qsort(c.points, c.count, sizeof *c.points, in_order);
    draw(&c);
    const cria_status status =
        c.svg.failed ? cria_fail_memory(err) : cria_writer_add(file, c.svg.data, c.svg.size, err);
    cria_buffer_free(&c.svg);
    cria_free(c.points);
    return status == CRIA_OK ? cria_writer_commit(file, err) : status;
}
