/* All that a family's files are written with. */
#pragma once

#include "arch/import/import.h"
#include "arch/net/draft.h"
