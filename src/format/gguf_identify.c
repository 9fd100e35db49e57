/* People hand us many things that are not the model they meant. This names them. */
#include <ctype.h>
#include <string.h>

#include "format/gguf_part.h"

typedef struct signature {
    size_t offset;
    const char *mark, *problem;
} signature;

#define OLD_GGML "is in a GGML format from before August 2023; download a GGUF version of the model"

static const signature other_formats[] = {
    {0, "version https://git-lfs",
     "is a Git LFS pointer, not the weights; run `git lfs pull` in its folder, or fetch the model "
     "with `cria pull`"},
    {8, "{\"",
     "is a safetensors file, not GGUF; name the folder that holds it and its config.json, or run "
     "`cria convert` on that folder"},
    {0, "PK\3\4",
     "is a zip archive or a PyTorch checkpoint; download a GGUF or safetensors version"},
    {0, "\x1f\x8b", "is compressed with gzip; unpack it first"},
    {0, "lmgg", OLD_GGML},
    {0, "fmgg", OLD_GGML},
    {0, "tjgg", OLD_GGML},
    {0, "MZqFpD", "is a llamafile; take the .gguf file out of it with `unzip`"},
};

static bool holds(const cria_file *file, size_t offset, const char *mark)
{
    return file->size >= offset + strlen(mark) &&
           memcmp(file->data + offset, mark, strlen(mark)) == 0;
}

static int first_visible_byte(const cria_file *file)
{
    size_t at = holds(file, 0, "\xef\xbb\xbf") ? 3 : 0;
    while (at < file->size && isspace(file->data[at])) at++;
    return at < file->size ? file->data[at] : 0;
}

static const char *format_problem(const cria_file *file)
{
    if (!file->size) return "is empty; download it again";
    if (file->size < 4 && memcmp(file->data, "GGUF", file->size) == 0)
        return "is cut off inside its header; download it again";
    for (size_t i = 0; i < CRIA_COUNT(other_formats); i++)
        if (holds(file, other_formats[i].offset, other_formats[i].mark))
            return other_formats[i].problem;
    switch (first_visible_byte(file)) {
    case '<':
        return "is a web page (HTML), not a model; download it from the link with /resolve/ in "
               "place of /blob/, or with `cria pull`";
    case '{':
        return "is JSON text, not a model; name a .gguf file or the model's folder, or download it "
               "again if this is a server's error message";
    default: return "is not a GGUF file; check the name, or download it again";
    }
}

static const char *version_problem(const cria_file *file)
{
    uint32_t version;
    if (file->size < 4 + sizeof version) return "is cut off inside its header; download it again";
    memcpy(&version, file->data + 4, sizeof version);
    if (version == 2 || version == 3) return NULL;
    if (version == 1) return "is GGUF version 1, which is obsolete; download a newer file";
    if (version && !(version & 0xffffff))
        return "is a big-endian GGUF file; download the ordinary, little-endian one";
    return "has a GGUF version other than 2 or 3; update cria, or download it again";
}

cria_status cria_gguf_identify(const cria_file *file, cria_error *err)
{
    const char *problem = holds(file, 0, "GGUF") ? version_problem(file) : format_problem(file);
    return problem ? cria_fail(err, CRIA_BAD_MODEL, "%s %s", file->path, problem) : CRIA_OK;
}

const char *cria_gguf_type_advice(uint32_t id)
{
    if (id == 4 || id == 5 || (id >= 31 && id <= 33) || (id >= 36 && id <= 38))
        return "that layout was withdrawn, so download a plain Q4_0 or Q4_K_M file";
    if (id == 43)
        return "that is F8_E4M3, which cria lacks, so download a Q8_0 file, or convert the "
               "model's folder with `cria convert`";
    if (id >= 97 && id < 1024)
        return "it belongs to a fork of llama.cpp, so download a standard quantization such as "
               "Q4_K_M";
    return "update cria, or download another quantization such as Q4_K_M or Q8_0";
}
