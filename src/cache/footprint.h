/* What state costs, for those who plan ahead of the cache. */
#pragma once

#include "cache/sequence.h"

uint64_t cria_cache_budget(const cria_cache *cache);

/* The most bytes that a sequence which shares nothing holds on its way to `length` tokens. */
uint64_t cria_cache_footprint(const cria_cache *cache, int length);
/* The longest length, up to the context, whose footprint fits in `room`; or 0. */
int cria_cache_longest(const cria_cache *cache, uint64_t room);

/* Whether every sequence reaches all of its prefixes, so that snapshots are of no use. */
bool cria_cache_rewinds(const cria_cache *cache);
