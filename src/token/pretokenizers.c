/* The pre-tokenizers that cria knows. A new one is a row here and a row in the tests. */
#include "token/split.h"

#include <string.h>

#define GPT2 "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define PUNCTUATION " ?[^\\s\\p{L}\\p{N}]+"

#define GPT4(digits) CONTRACTION "|" LEAD "\\p{L}+|" digits "|" PUNCTUATION "[\\r\\n]*|" SPACES

/* Words that break where lower case turns to upper. */
#define CASED(upper, lower, tail) LEAD upper "*" lower "+" tail "|" LEAD upper "+" lower "*" tail
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define O200K CASED(UPPER, LOWER, CONTRACTION "?") "|\\p{N}{1,3}|" PUNCTUATION "[\\r\\n/]*|" SPACES

#define KIMI_WORDS                                                                                 \
    "\\p{sc:Han}+|" CASED(CRIA_UPPER_WITHOUT_HAN, CRIA_LOWER_WITHOUT_HAN, CONTRACTION "?")

#define DEEPSEEK_CJK "[\\x{4e00}-\\x{9fa5}\\x{800}-\\x{4e00}\\x{ac00}-\\x{d7ff}]+"

static const char deepseek_punctuation[] =
    "\\s?[!-/:-~\\x{ff01}-\\x{ff0f}\\x{ff1a}-\\x{ff5e}\\x{2018}-\\x{201f}\\x{3000}-\\x{3002}]+";

static const char deepseek_cased_letters[] =
    "\\s?[A-Za-z\\x{b5}\\x{c0}-\\x{d6}\\x{d8}-\\x{f6}\\x{f8}-\\x{1ba}\\x{1bc}-\\x{1bf}\\x{1c4}-"
    "\\x{293}\\x{295}-\\x{2af}\\x{370}-\\x{373}\\x{376}\\x{377}\\x{37b}-\\x{37d}\\x{37f}\\x{386}"
    "\\x{388}-\\x{38a}\\x{38c}\\x{38e}-\\x{3a1}\\x{3a3}-\\x{3f5}\\x{3f7}-\\x{481}\\x{48a}-"
    "\\x{52f}\\x{531}-\\x{556}\\x{10a0}-\\x{10c5}\\x{13a0}-\\x{13f5}\\x{13f8}-\\x{13fd}\\x{1c90}-"
    "\\x{1cba}\\x{1cbd}-\\x{1cbf}\\x{1d00}-\\x{1d2b}\\x{1d6b}-\\x{1d77}\\x{1d79}-\\x{1d9a}"
    "\\x{1e00}-\\x{1f15}\\x{1f18}-\\x{1f1d}\\x{1f20}-\\x{1f45}\\x{1f48}-\\x{1f4d}\\x{1f50}-"
    "\\x{1f57}\\x{1f59}\\x{1f5b}\\x{1f5d}\\x{1f5f}-\\x{1f7d}\\x{1f80}-\\x{1fb4}\\x{1fb6}-"
    "\\x{1fbc}\\x{1fbe}\\x{1fc2}-\\x{1fc4}\\x{1fc6}-\\x{1fcc}\\x{1fd0}-\\x{1fd3}\\x{1fd6}-"
    "\\x{1fdb}\\x{1fe0}-\\x{1fec}\\x{1ff2}-\\x{1ff4}\\x{1ff6}-\\x{1ffc}\\x{2102}\\x{2107}"
    "\\x{210a}-\\x{2113}\\x{2115}\\x{2119}-\\x{211d}\\x{2124}\\x{2126}\\x{2128}\\x{212a}-"
    "\\x{212d}\\x{212f}-\\x{2134}\\x{2139}\\x{213c}-\\x{213f}\\x{2145}-\\x{2149}\\x{214e}"
    "\\x{2183}\\x{2184}\\x{2c00}-\\x{2c7b}\\x{2c7e}-\\x{2ce4}\\x{2ceb}-\\x{2cee}\\x{2cf2}"
    "\\x{2cf3}\\x{a640}-\\x{a66d}\\x{a680}-\\x{a69b}\\x{a722}-\\x{a76f}\\x{a771}-\\x{a787}"
    "\\x{a78b}-\\x{a78e}\\x{ab70}-\\x{abbf}\\x{fb00}-\\x{fb06}\\x{fb13}-\\x{fb17}\\x{ff21}-"
    "\\x{ff3a}\\x{ff41}-\\x{ff5a}\\x{10400}-\\x{1044f}\\x{104b0}-\\x{104d3}\\x{104d8}-\\x{104fb}"
    "\\x{10c80}-\\x{10cb2}\\x{10cc0}-\\x{10cf2}\\x{118a0}-\\x{118df}\\x{1e900}-\\x{1e943}]+";

const cria_pretokenizer cria_pretokenizers[] = {
    {
        .names = "default",
        .patterns = {"[\\p{P}\\$\\+<=>\\^~\\|]+", GPT2, "\\p{N}+", "[0-9][0-9][0-9]"},
    },
    {
        .names = "falcon",
        .patterns = {"[\\p{P}\\$\\+<=>\\^~\\|`]+", GPT2, "[0-9][0-9][0-9]"},
    },
    {.names = "gpt-2 phi-2 gigachat mellum exaone4 granite-docling", .patterns = {GPT2}},
    {.names = "olmo mpt", .patterns = {GPT2}, .nfc = true},
    {.names = "smollm starcoder refact codeshell", .patterns = {"\\p{N}", GPT2}},
    {.names = "command-r", .patterns = {"\\p{N}", GPT2}, .nfc = true},
    {
        .names = "llama-bpe llama3 llama-v3 falcon3 falcon-h1 lfm2",
        .patterns = {GPT4("\\p{N}{1,3}")},
        .whole_words = true,
        .add_bos = true,
    },
    {.names = "glm4 glm5", .patterns = {GPT4("\\p{N}{1,3}")}, .whole_words = true},
    {.names = "dbrx smaug-bpe chatglm-bpe", .patterns = {GPT4("\\p{N}{1,3}")}},
    {.names = "qwen2 deepseek-r1-qwen", .patterns = {GPT4("\\p{N}")}, .nfc = true},
    {.names = "stablelm2 hunyuan", .patterns = {GPT4("\\p{N}")}},
    {
        .names = "qwen35",
        .patterns = {CONTRACTION "|" LEAD "[\\p{L}\\p{M}]+|\\p{N}|"
                                 " ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|" SPACES},
        .nfc = true,
    },
    {.names = "gpt-4o llama4", .patterns = {O200K}, .whole_words = true},
    {.names = "minimax-m2", .patterns = {O200K}, .nfc = true},
    {
        .names = "tekken pixtral",
        .patterns = {CASED(UPPER, LOWER, "") "|\\p{N}|" PUNCTUATION "[\\r\\n/]*|" SPACES},
        .whole_words = true,
        .add_bos = true,
    },
    {
        .names = "kimi-k2",
        .patterns = {KIMI_WORDS "|\\p{N}{1,3}|" PUNCTUATION "[\\r\\n]*|" SPACES},
        .whole_words = true,
    },
    {
        .names = "deepseek-v3 joyai-llm hunyuan-dense",
        .patterns = {"\\p{N}{1,3}", "[\\x{4e00}-\\x{9fa5}\\x{3040}-\\x{309f}\\x{30a0}-\\x{30ff}]+",
                     "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|"
                     "[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+|"
                     " ?[\\p{P}\\p{S}]+[\\r\\n]*|" SPACES},
    },
    {
        .names = "deepseek-coder",
        .patterns = {"[\\r\\n]", "\\s?\\p{L}+", "\\s?\\p{P}+", DEEPSEEK_CJK, "\\p{N}"},
    },
    {
        .names = "deepseek-llm",
        .patterns = {"[\\r\\n]", deepseek_cased_letters, deepseek_punctuation, "\\s+$",
                     DEEPSEEK_CJK, "\\p{N}"},
    },
    {
        .names = "bailingmoe2 bailingmoe llada-moe",
        .patterns = {"'(?i:[sdmt]|ll|ve|re)|" LEAD "+\\p{L}+|\\p{N}|" PUNCTUATION "+[\\r\\n]*|"
                     "\\s*[\\r\\n]|\\s+(?!\\S)|\\s+"},
        .nfc = true,
    },
    {0},
};

const cria_pretokenizer *cria_pretokenizer_find(const char *name)
{
    for (const cria_pretokenizer *row = cria_pretokenizers; row->names; row++) {
        for (const char *at = row->names; *at; at += *at == ' ') {
            const size_t size = strcspn(at, " ");
            if (cria_text_is((cria_text){at, size}, name)) return row;
            at += size;
        }
    }
    return NULL;
}
