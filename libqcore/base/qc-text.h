/* Lists as people type them. */
#pragma once

#include "base/qc-properties.h"

/* The items of a comma-separated list, trimmed, without empty ones. `text` may be NULL. */
GStrv qc_split_list(const char *text);
