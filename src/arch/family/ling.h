/* Joins Ling's plans to their imports. */
#pragma once

#include "arch/import/import.h"
#include "arch/net/layers.h"

extern const cria_import cria_ling2_import, cria_ling3_import;
