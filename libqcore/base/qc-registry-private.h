#pragma once

#include "base/qc-registry.h"

/* Calls qc_registry_add() for all that the library itself brings. */
void qc_register_builtins(void);
