/* All that only Linux has. */
#include "base/os/posix.h"

const char cria_posix_library_format[] = "lib%s.so.%d";
