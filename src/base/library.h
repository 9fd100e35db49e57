/* Shared libraries that are opened only when they are needed. */
#pragma once

typedef void cria_any_function(void);

/* NULL if the library or the function is missing. The library stays loaded. */
cria_any_function *cria_library_function(const char *library, const char *name);
