/* With QC_TEST_FAIL=NAME:N, the driver function NAME fails from its Nth call on. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static inline bool
must_fail(const char *function)
{
  static long calls;
  const char *setting = getenv("QC_TEST_FAIL");
  size_t length = strlen(function);

  return setting && strncmp(setting, function, length) == 0 && setting[length] == ':' &&
         __atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED) >= strtol(setting + length + 1, NULL, 10);
}
