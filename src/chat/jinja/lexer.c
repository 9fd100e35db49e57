#include "chat/jinja/lexer.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

typedef struct lexer {
    jinja_run *run;
    jinja_text source; /* Followed by a NUL, so that looking ahead is safe. */
    size_t at;
    jinja_token *tokens;
    size_t count, capacity;
} lexer;

/* Jinja reads every kind of line end as \n, and drops one at the very end. */
static jinja_text normalise(jinja_run *run, cria_text source)
{
    char *data = cria_jinja_alloc(run, source.size + 1, 1);
    size_t size = 0;
    for (size_t i = 0; i < source.size; i++) {
        const bool is_return = source.data[i] == '\r';
        data[size++] = (char)(is_return ? '\n' : source.data[i]);
        if (is_return && i + 1 < source.size && source.data[i + 1] == '\n') i++;
    }
    if (size > 0 && data[size - 1] == '\n') data[--size] = 0;
    return (jinja_text){.data = data, .size = size};
}

static void move_to(lexer *in, size_t at)
{
    for (; in->at < at; in->at++) in->run->line += in->source.data[in->at] == '\n';
}

/* Adds the token that lies between here and `end`. */
static jinja_token *emit(lexer *in, jinja_token_kind kind, size_t end)
{
    in->tokens = cria_jinja_grow(in->run, in->tokens, in->count, &in->capacity, sizeof *in->tokens);
    jinja_token *token = &in->tokens[in->count++];
    *token = (jinja_token){
        .kind = kind, .line = in->run->line, .text = jinja_cut(in->source, in->at, end)};
    move_to(in, end);
    return token;
}

static bool has(const lexer *in, size_t at, const char *string)
{
    return strncmp(in->source.data + at, string, strlen(string)) == 0;
}

static size_t after_space(const lexer *in, size_t at)
{
    const jinja_text rest = jinja_cut(in->source, at, in->source.size);
    return in->source.size - cria_jinja_strip(in->run, rest, NULL, JINJA_LEFT).size;
}

/* If `closer` is at `at`, returns where the text after it and the space that it eats begins. */
static size_t after_closer(const lexer *in, size_t at, const char *closer)
{
    const bool is_block = closer[0] != '}';
    if (has(in, at, "-") && has(in, at + 1, closer)) return after_space(in, at + 3);
    if (is_block && has(in, at, "+") && has(in, at + 1, closer)) return at + 3;
    if (has(in, at, closer)) return at + 2 + (is_block && has(in, at + 2, "\n"));
    return 0;
}

static size_t after_opener(const lexer *in, size_t tag)
{
    return tag + 2 + (has(in, tag + 2, "-") || has(in, tag + 2, "+"));
}

/* Adds the text before the tag at `tag`, less the space that the tag eats. */
static void lex_data(lexer *in, size_t tag)
{
    const jinja_text text = jinja_cut(in->source, in->at, tag);
    const size_t bare = in->at + cria_jinja_strip(in->run, text, NULL, JINJA_RIGHT).size;
    size_t end = tag;
    if (tag < in->source.size && has(in, tag + 2, "-")) {
        end = bare;
    } else if (tag < in->source.size && !has(in, tag, "{{") && !has(in, tag + 2, "+")) {
        size_t line = tag;
        while (line > bare && !has(in, line - 1, "\n")) line--;
        if (line == 0 || has(in, line - 1, "\n")) end = line;
    }
    if (end > in->at) emit(in, JINJA_TOKEN_DATA, end);
    move_to(in, tag);
}

/* Decodes what follows a backslash, and returns its length. */
static size_t add_escape(lexer *in, jinja_builder *out, const char *text)
{
    static const char letters[] = "abfnrtv\\'\"", meanings[] = "\a\b\f\n\r\t\v\\'\"";
    if (*text == '\n') return 1;
    if (*text & 0x80)
        cria_jinja_unsupported(in->run, "a backslash before a character beyond ASCII");
    const char *letter = *text ? strchr(letters, *text) : NULL;
    if (letter) {
        cria_jinja_add_character(in->run, out, meanings[letter - letters], 0);
        return 1;
    }
    const size_t hex = *text == 'x' ? 2 : *text == 'u' ? 4 : *text == 'U' ? 8 : 0;
    char digits[9] = {0};
    size_t count = 0;
    for (const char *digit = text + (hex > 0); count < (hex ? hex : 3); digit++) {
        if (hex ? !isxdigit((unsigned char)*digit) : *digit < '0' || *digit > '7') break;
        digits[count++] = *digit;
    }
    const long code = strtol(digits, NULL, hex ? 16 : 8);
    if (count < hex || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff) || *text == 'N')
        cria_jinja_raise(in->run, "a string has a bad or unsupported \\%c escape", *text);
    cria_jinja_add_character(in->run, out, count ? (int32_t)code : '\\', 0);
    return count + (hex > 0);
}

static void lex_string(lexer *in)
{
    const char *data = in->source.data, quote = data[in->at];
    jinja_builder out = {0};
    size_t at = in->at + 1;
    while (at < in->source.size && data[at] != quote) {
        if (data[at] == '\\') at += add_escape(in, &out, data + at + 1);
        else cria_jinja_add(in->run, &out, jinja_cut(in->source, at, at + 1));
        at++;
    }
    if (at >= in->source.size) cria_jinja_raise(in->run, "a string is not closed");
    emit(in, JINJA_TOKEN_CONSTANT, at + 1)->value = jinja_string(jinja_built(&out));
}

static size_t after_digits(const char *data, size_t at, int (*is_digit)(int))
{
    while (is_digit((unsigned char)data[at]) ||
           (data[at] == '_' && is_digit((unsigned char)data[at + 1])))
        at++;
    return at;
}

/* Where a number ends whose whole part ends at `at`. */
static size_t after_fraction(const char *data, size_t at)
{
    if (data[at] == '.' && isdigit((unsigned char)data[at + 1]))
        at = after_digits(data, at + 1, isdigit);
    if (data[at] != 'e' && data[at] != 'E') return at;
    const size_t exponent = at + 1 + (data[at + 1] == '+' || data[at + 1] == '-');
    return isdigit((unsigned char)data[exponent]) ? after_digits(data, exponent, isdigit) : at;
}

static void lex_number(lexer *in)
{
    const char *data = in->source.data;
    const int prefix = data[in->at] == '0' ? tolower((unsigned char)data[in->at + 1]) : 0;
    const int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
    const size_t begin = in->at + (base == 10 ? 0 : 2);
    const size_t whole = after_digits(data, begin, base == 16 ? isxdigit : isdigit);
    /* In a.0.1 the digits are indices. */
    const size_t end = base == 10 && data[in->at - 1] != '.' ? after_fraction(data, whole) : whole;

    char *digits = cria_jinja_alloc(in->run, end - begin + 1, 1), *rest = digits;
    for (size_t i = begin; i < end; i++)
        if (data[i] != '_') *rest++ = data[i];
    errno = 0;
    const jinja_value value =
        end > whole ? jinja_float(strtod(digits, &rest)) : jinja_int(strtoll(digits, &rest, base));
    if (*rest || !*digits || (value.kind == JINJA_INT && errno))
        cria_jinja_raise(in->run, "the number %.40s is malformed or does not fit in 64 bits",
                         digits);
    emit(in, JINJA_TOKEN_CONSTANT, end)->value = value;
}

static size_t after_name(const lexer *in)
{
    size_t end = in->at;
    for (size_t at = end; at < in->source.size; end = at) {
        const int32_t code = cria_jinja_next_character(in->source, &at);
        if (code != '_' && !cria_jinja_is(code, JINJA_LETTER | JINJA_DIGIT)) break;
    }
    return end;
}

/* Returns the change in the number of open brackets. */
static int lex_symbol(lexer *in)
{
    static const char *const pairs[] = {"//", "**", "==", "!=", "<=", ">="};
    const char symbol = in->source.data[in->at];
    size_t size = symbol && strchr("+-*/%~[](){}<>=.:|,", symbol);
    for (size_t i = 0; i < CRIA_COUNT(pairs); i++)
        if (has(in, in->at, pairs[i])) size = 2;
    if (size == 0) {
        size_t end = in->at;
        cria_jinja_raise(in->run, "unexpected character U+%04X in a tag",
                         (unsigned)cria_jinja_next_character(in->source, &end));
    }
    emit(in, JINJA_TOKEN_SYMBOL, in->at + size);
    return strchr("([{", symbol) ? 1 : strchr(")]}", symbol) ? -1 : 0;
}

static void lex_tag(lexer *in, jinja_token_kind kind, const char *closer)
{
    const int line = emit(in, kind, after_opener(in, in->at))->line;
    for (int open = 0;;) {
        move_to(in, after_space(in, in->at));
        if (in->at == in->source.size) break;
        const size_t end = open > 0 ? 0 : after_closer(in, in->at, closer);
        if (end) {
            emit(in, JINJA_TOKEN_CLOSE, end)->text = jinja_text_of(closer);
            return;
        }
        const char first = in->source.data[in->at];
        if (first == '"' || first == '\'') lex_string(in);
        else if (isdigit((unsigned char)first)) lex_number(in);
        else if (after_name(in) > in->at) emit(in, JINJA_TOKEN_NAME, after_name(in));
        else open += lex_symbol(in);
    }
    in->run->line = line;
    cria_jinja_raise(in->run, "a tag or a bracket in it is not closed; expected '%s'", closer);
}

static void skip_comment(lexer *in)
{
    for (size_t at = after_opener(in, in->at); at < in->source.size; at++) {
        const size_t end = after_closer(in, at, "#}");
        if (!end) continue;
        move_to(in, end);
        return;
    }
    cria_jinja_raise(in->run, "a comment is not closed; expected '#}'");
}

/* If the tag at `tag` holds only `word`, returns the offset of its closer. */
static size_t closer_of_word_tag(const lexer *in, size_t tag, const char *word)
{
    if (!has(in, tag, "{%")) return 0;
    const size_t begin = after_space(in, after_opener(in, tag));
    if (!has(in, begin, word)) return 0;
    const size_t closer = after_space(in, begin + strlen(word));
    return after_closer(in, closer, "%}") ? closer : 0;
}

static void lex_raw(lexer *in, size_t closer)
{
    /* Unlike other tags, this one keeps the line end after it. */
    move_to(in, has(in, closer, "%}") ? closer + 2 : after_closer(in, closer, "%}"));
    for (size_t tag = in->at; tag < in->source.size; tag++) {
        const size_t end = closer_of_word_tag(in, tag, "endraw");
        if (!end) continue;
        lex_data(in, tag);
        move_to(in, after_closer(in, end, "%}"));
        return;
    }
    cria_jinja_raise(in->run, "'raw' is not closed; expected 'endraw'");
}

const jinja_token *cria_jinja_lex(jinja_run *run, cria_text source)
{
    lexer in = {.run = run, .source = normalise(run, source)};
    for (;;) {
        size_t tag = in.at;
        while (tag < in.source.size && !has(&in, tag, "{{") && !has(&in, tag, "{%") &&
               !has(&in, tag, "{#"))
            tag++;
        lex_data(&in, tag);
        if (tag == in.source.size) break;
        const size_t raw = closer_of_word_tag(&in, tag, "raw");
        if (raw) lex_raw(&in, raw);
        else if (has(&in, tag, "{#")) skip_comment(&in);
        else if (has(&in, tag, "{{")) lex_tag(&in, JINJA_TOKEN_PRINT, "}}");
        else lex_tag(&in, JINJA_TOKEN_STATEMENT, "%}");
    }
    emit(&in, JINJA_TOKEN_END, in.at)->text = jinja_text_of("the end of the template");
    return in.tokens;
}
