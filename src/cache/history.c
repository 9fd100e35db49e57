#include "cache/history.h"

#include <string.h>

#include "base/macros.h"

enum { COMPARE_BLOCK = 256 };

bool cria_same_salt(cria_salt a, cria_salt b)
{
    return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

int cria_history_common(cria_history a, cria_history b, int known)
{
    if (!cria_same_salt(a.salt, b.salt)) return 0;
    const int count = CRIA_MIN(a.count, b.count);
    int same = known;
    while (count - same >= COMPARE_BLOCK &&
           memcmp(a.tokens + same, b.tokens + same, COMPARE_BLOCK * sizeof *a.tokens) == 0)
        same += COMPARE_BLOCK;
    while (same < count && a.tokens[same] == b.tokens[same]) same++;
    return same;
}
